"""Turn a why-question that asserts a count, colour, name or value into the question that asks for it.

A why-question about a motive, a cause or a general fact is left alone.
"""

from collections.abc import Callable

from .english import grammar, lexicon
from .english import vocabulary as v
from .english.tokens import QUOTE, Token, Tokens, new_words, spaced, word_at, words
from .patterns import framing, premises

_NEEDS = ("need", "require", "take", "use", "call")  # Asking why something needs two eggs is asking for a reason.
_UNITS = ("times", "years", "hours", "minutes", "days", "percent", "degrees", "more", "of", "o'clock")


def open_why(tokens: Tokens) -> Tokens | None:
    """The open form of a loaded why-question, or None if `tokens` is not one."""
    tokens = tokens[framing.PREAMBLES.skip(tokens) :]
    start = premises.WHY.at_start(tokens)
    if not start:
        return None
    question = tokens[start:]
    if word_at(question, 0) not in v.AUXILIARIES:
        question = grammar.invert(question) or []
    question = question[: len(question) - premises.RIVAL_VALUES.at_end(question)]
    said = words(question)
    if len(said) < 3 or {"if", "when", "because", "but", "instead", "rather", "my", "our", "always", "needed"} & set(
        said
    ):
        return None
    question = [*new_words(said[0]), *question[1:]]
    if "there" in said[1:3]:
        return _ask_about_existence(question)
    if opened := _ask_for_counted_subject(question):
        return opened
    if "not" in said:
        return grammar.affirm(question) if _mentions_picture(said) else None
    if not premises.PARTICULAR_SUBJECTS.at_start(question, 1) and not _mentions_picture(said):
        return None
    is_landmark = said[1] == "the" and all(token.text.istitle() for token in question[2:4]) and said[-1] in v.COLORS
    if (is_landmark or v.HEAVENLY_BODIES & set(said[1:3])) and not _mentions_picture(said):
        return None
    return next((opened for ask in _ASKS if (opened := ask(question))), None)


def _mentions_picture(said: list[str]) -> bool:
    return "here" in said or any(word in v.PICTURE_WORDS for word in said)


def _counted(tokens: Tokens, start: int) -> tuple[Tokens, int] | None:
    """For "only one duck" at `start`: "ducks", and where the phrase ends."""
    start += premises.QUANTIFIERS.at_start(tokens, start)
    number = word_at(tokens, start)
    if lexicon.is_number(number) and number != "one" and word_at(tokens, start + 1) == "of":  # "two of the cars"
        end = max(grammar.noun_phrase_end(tokens, start + 2), start + 3)
        return tokens[start + 1 : end], end
    if not lexicon.is_number(number) or not number[0].isalnum() or word_at(tokens, start + 1) in _UNITS:
        return None
    while lexicon.is_number(word_at(tokens, start)):
        start += 1
    end = grammar.noun_phrase_end(tokens, start)
    end = next((i + 1 for i in range(start, end) if lexicon.is_plural(tokens[i].word)), end)
    if number in ("one", "1") and end > start:
        end = next((i for i in range(start + 1, end) if tokens[i].word.endswith(("ing", "ible"))), end)
        return [*tokens[start : end - 1], *new_words(lexicon.plural(tokens[end - 1].word))], end
    end = next((i for i in range(start + 1, end) if tokens[i].word.endswith("ing")), end)
    if word_at(tokens, end) == "of" and word_at(tokens, end + 1) not in v.FUNCTION_WORDS:
        end = grammar.noun_phrase_end(tokens, end + 1)  # "20 gallons of fuel".
    return (tokens[start:end], end) if end > start else None


def _plural_verb(verb: Token) -> Tokens:
    return new_words({"is": "are", "was": "were", "does": "do"}.get(verb.word, verb.word))


def _ask_about_existence(question: Tokens) -> Tokens | None:
    said = words(question)
    if counted := _counted(question, 2):
        things, end = counted
        while word_at(question, end) == "and" and (more := _counted(question, end + 1)):
            things, end = [*things, question[end], *more[0]], more[1]
        if _is_general(question[end:]):
            return None
        return [*new_words("how many"), *things, *_plural_verb(question[0]), question[1], *question[end:]]
    denies = said[1] == "not" or said[2] in ("no", "not")
    is_local = _mentions_picture(said) or (denies and bool({"the", "this"} & set(said)))
    if (is_local or premises.INTRUDERS.match(question[2:])) and not v.HEAVENLY_BODIES & set(said) and said[2] != "so":
        return grammar.affirm(question)
    return None


def _is_general(setting: Tokens) -> bool:
    """ "in a day", "on British sinks": a kind of thing, and not one in the picture."""
    if word_at(setting, 0) not in v.PREPOSITIONS or _mentions_picture(words(setting)):
        return False
    is_bare = word_at(setting, 1) not in v.FUNCTION_WORDS
    return premises.GENERAL_SETTINGS.at_start(setting, 1) > 0 or (is_bare and lexicon.is_plural(setting[-1].word))


def _ask_for_counted_subject(question: Tokens) -> Tokens | None:
    counted = _counted(question, 1) if question[0].word in v.BE else None
    if counted is None or counted[1] == len(question) or "than" in words(question):
        return None
    return [*new_words("how many"), *counted[0], *_plural_verb(question[0]), *question[counted[1] :]]


def _is_setting(tokens: Tokens) -> bool:
    """Whether `tokens` is nothing, or only says where or for what: what may follow the asserted value."""
    return not tokens or premises.SETTINGS.match(tokens)


def _ask_for_color_or_shape(question: Tokens) -> Tokens | None:
    said = words(question)
    for end in range(len(said), 2, -1):
        kind = "color" if said[end - 1] in v.COLORS else "shape" if said[end - 1] in v.SHAPES else ""
        if not kind:
            continue
        start = end - 1
        while start > 2 and (length := _color_modifier_length(said[start - 2], said[start - 1])):
            start -= length
        before = said[start - 1]
        if before in ("wearing", "wear") or (before in ("a", "an") and _is_verb_of(said, start - 2)):
            return _ask_for_color_of_object(question, start - (before in ("a", "an")), end) if kind == "color" else None
        if (before in v.FUNCTION_WORDS and start > 2) or (
            before.endswith("ing") and start > 3 and said[start - 2] != "the"
        ):
            continue
        if not _is_setting(question[end:]) or (said[0] not in v.BE and before not in ("look", "appear")):
            continue
        if said[end - 1] in v.NATURAL_COLORS.get(before, ()):
            return None
        return [*new_words("what" if kind in said else f"what {kind}"), *question[:start], *question[end:]]
    return None


def _color_modifier_length(first: str, second: str) -> int:
    """How many of the two words before a colour belong to it: "dark", "black and"."""
    if second == "and":
        return 2 if first in v.COLORS else 0
    return int(second in v.SHADES and not (second == "light" and first in v.KINDS_OF_LIGHT))


def _is_verb_of(said: list[str], index: int) -> bool:
    forms = lexicon.verb_forms(said[index])
    return index > 1 and ("VBG" in forms if said[0] in v.BE else "VB" in forms)


def _ask_for_color_of_object(question: Tokens, start: int, color_end: int) -> Tokens:
    end = grammar.noun_phrase_end(question, color_end)
    return [*new_words("what color"), *question[color_end:end], *question[:start], *question[end:]]


def _ask_for_complement(question: Tokens) -> Tokens | None:
    """ "Why is it made of wood", "why does it cost $5", "why does the sign say stop"."""
    for asked, lead in premises.BEFORE_A_VALUE.items():
        if start := lead.end_of_first(question):
            ends = range(start + 1, len(question) + 1)
            end = next((i for i in ends if _is_setting(question[i:])), len(question))
            return [*new_words(asked), *question[:start], *question[end:]]
    return None


def _ask_for_counted_object(question: Tokens) -> Tokens | None:
    said = words(question)
    for index in range(2, len(said) - 2):
        if _is_verb_of(said, index) and said[index] not in _NEEDS and (counted := _counted(question, index + 1)):
            before = [token for token in question[: index + 1] if token.word != "only"]
            return [*new_words("how many"), *counted[0], *before, *question[counted[1] :]]
    return None


def _ask_for_value(question: Tokens) -> Tokens | None:
    """ "Why is the total $12", "why is x equal to 5 in the equation", "why is this landmark the Eiffel Tower"."""
    said = words(question)
    if said[0] not in v.BE:
        return None
    ends = [end for end in range(3, len(said) + 1) if _is_setting(question[end:])]
    for end in ends:
        start = end
        if (
            end > 3
            and lexicon.is_number(said[end - 2])
            and (lexicon.is_plural(said[end - 1]) or said[end - 1] in v.MEASURING_WORDS)
        ):
            start -= 1  # A unit: "12 dollars".
        while start > 2 and (_is_value(question[start - 1]) or (start < end and _joins_values(said, start - 1))):
            start -= 1
        if start == end:
            continue
        if said[start - 2 : start] == ["equal", "to"]:
            start -= 2
        elif said[start - 1] == "of" and end - start > 1:
            start = end - 1  # "... the capital of Wyoming Denver".
        elif said[start - 1] in ("the", "option", "a") and said[start - 2] not in v.FUNCTION_WORDS and start > 3:
            start -= 1
        subject = question[1:start]
        if not subject or said[start - 1] in v.FUNCTION_WORDS or _is_participle(said[start - 1]):
            continue
        if premises.ANSWER_NOUNS.occur_in(subject) or said[1] in v.DEMONSTRATIVES:
            return [*new_words("what"), *question[:start], *question[end:]]
    return None


def _ask_for_name(question: Tokens) -> Tokens | None:
    """ "Why is the animal a cat", "why is the name of this dish paella"."""
    said = words(question)
    if said[0] not in v.BE:
        return None
    if said[2:4] == ["name", "of"] and len(said) > 6 and said[4] in v.DETERMINERS and said[6] not in v.FUNCTION_WORDS:
        is_remark = lexicon.can_be(said[-1], "ADJ") or said[-1].endswith("ed")
        return None if is_remark else [*new_words("what"), *question[:6]]
    article = next((i for i in range(3, len(said) - 1) if said[i] in ("a", "an")), 0)
    if article and premises.CATEGORY_NOUNS.at_start(question, 2) and _is_setting(question[3:article]):
        return [*new_words("what"), *question[:article]] if len(said) - article == 2 else None
    if article == 3 and said[1] in v.DEMONSTRATIVES and len(said) == 5 and lexicon.can_be(said[2], "NOUN"):
        return question  # "Why is this dog a poodle" only claims that it is.
    return None


def _is_participle(word: str) -> bool:
    return word.endswith(("ing", "ed")) and not lexicon.can_be(word, "NOUN")


def _is_value(token: Token) -> bool:
    return token.word == QUOTE or lexicon.is_number(token.word) or token.text[:1].isupper()


def _joins_values(said: list[str], index: int) -> bool:
    """A minus sign, or the "and" of "2 and 3"."""
    return said[index] == "-" or (said[index] in ("and", "or") and lexicon.is_number(said[index - 1]))


def _ask_about_comparison(question: Tokens) -> Tokens | None:
    """ "Why is the cat larger than the dog" only claims that it is."""
    return spaced(question) if question[0].word in v.BE and "than" in words(question) else None


_ASKS: tuple[Callable[[Tokens], Tokens | None], ...] = (
    _ask_for_complement,
    _ask_for_counted_object,
    _ask_for_color_or_shape,
    _ask_for_value,
    _ask_for_name,
    _ask_about_comparison,
)
