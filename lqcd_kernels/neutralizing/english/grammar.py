"""Find the verb of a clause, and turn a statement into a question."""

from . import lexicon
from . import vocabulary as v
from .tokens import QUOTE, Token, Tokens, new_words, spaced, word_at, words

_DO_FOR_TAG = {"VBZ": "does", "VB": "do", "VBD": "did"}
_PRONOUNS = v.SUBJECT_PRONOUNS | v.INDEFINITE_PRONOUNS
_BEFORE_NO = ("there", "have", "got", "be", "been", "see", "show", "contain", "wear", "really", "it", "that", "this")
_RELATIVES = ("who", "which", "that", "whose", "where")


def starts_noun_phrase(word: str) -> bool:
    return word in _PRONOUNS or word in v.DETERMINERS or word == QUOTE or lexicon.is_number(word)


def find_verb(clause: Tokens, do: str = "") -> int | None:
    """The index of the main clause's finite verb. `do` is the form of "do" that a tag says it takes, if known."""
    candidates: list[int] = []
    embedded = False
    for i in range(1, len(clause)):
        word, before = clause[i].word, clause[i - 1].word
        if word in v.CONJUNCTIONS and word not in ("and", "or") and candidates:
            break
        if (word in _RELATIVES and before not in v.PREPOSITIONS) or (word in v.SUBJECT_PRONOUNS - {"it", "there"}):
            if candidates:
                break
            embedded = True
        elif word in v.AUXILIARIES and before != "to" and not _is_noun_spelled_as_modal(clause, i):
            if embedded:
                embedded = False
            elif do and candidates and word not in v.DO | v.HAVE:
                break
            else:
                return next((c for c in candidates if _is_likely_verb(clause[c].word) and i - c > 1), i)
        elif _tense(clause, i, do) or (embedded and before in _RELATIVES and lexicon.verb_forms(word)):
            if embedded:
                embedded = False
            elif before in _PRONOUNS and i == 1:
                return i
            else:
                candidates.append(i)
    likely = [i for i in candidates if _is_likely_verb(clause[i].word)]
    # "The car parked outside blocks the road": a past form before another verb is a participle.
    present = [i for i in candidates if "VBN" not in lexicon.verb_forms(clause[i].word)]
    followed = [i for i in present if word_at(clause, i + 1) in v.DETERMINERS]
    return next(iter(likely or followed or candidates), None)


def _is_noun_spelled_as_modal(clause: Tokens, index: int) -> bool:
    """ "The can", "the trash can is full"."""
    if clause[index].word not in v.MODALS:
        return False
    following = word_at(clause, index + 1)
    is_before_verb = following in ("is", "was", "has", "does") or "VBZ" in lexicon.verb_forms(following)
    return is_before_verb or following in v.PREPOSITIONS or clause[index - 1].word in v.POSSESSIVES | {"the", "a"}


def _is_likely_verb(word: str) -> bool:
    return lexicon.lemma(word, "VERB") in v.LIKELY_VERBS and "VBN" not in lexicon.verb_forms(word)


def _tense(clause: Tokens, index: int, do: str = "") -> str:
    """The form of "do" that the word at `index` takes as a finite verb, or "" if it cannot be one there."""
    forms = lexicon.verb_forms(clause[index].word)
    if not forms:
        return ""
    while index > 1 and (lexicon.is_only(clause[index - 1].word, "ADV") or clause[index - 1].word in ("all", "both")):
        index -= 1
    before = clause[index - 1].word
    modifies = before in v.DETERMINERS or before in v.PREPOSITIONS or before in ("'s", "and", "or", ",")
    if modifies and not (index == 1 and before in v.DEMONSTRATIVES and not _has_later_auxiliary(clause)):
        return ""
    if lexicon.is_number(before) and before != "one":
        return "do" if index == 1 and clause[index].word in v.LIKELY_VERBS else ""
    if lexicon.is_only(before, "ADJ"):
        return ""
    subject = words(clause[:index])
    head = next((subject[i - 1] for i in range(1, index) if subject[i] in v.PREPOSITIONS), before)
    many = lexicon.is_plural(head) or head == "i" or "and" in subject
    if do in v.DO:
        return do if any(_DO_FOR_TAG.get(form) == do for form in forms) else ""
    if "VBZ" in forms and not many:
        return "does"
    if "VB" in forms and many:
        return "do"
    return "did" if "VBD" in forms else ""


def _has_later_auxiliary(clause: Tokens) -> bool:
    return word_at(clause, 2) in v.AUXILIARIES


def is_clause(tokens: Tokens) -> bool:
    return find_verb(tokens) is not None


def has_verb(tokens: Tokens) -> bool:
    """Whether there is a clause anywhere, even after an opening phrase: "After a close look, I found none"."""
    said = words(tokens)
    return (
        is_clause(tokens)
        or word_at(tokens, 0) == "i"
        or any(word in v.AUXILIARIES or word in ("i", "we", "my") for word in said[1:-1])
    )


def only_points(clause: Tokens) -> bool:
    """Whether the subject is only "it" or "that", which can mean nothing but the picture or the answer."""
    return word_at(clause, 0) in v.POINTERS and find_verb(clause) == 1


def is_progressive(clause: Tokens) -> bool:
    """Whether it says what is going on, as a picture's description does: "Two men are fighting"."""
    verb = find_verb(clause) or 0
    following = word_at(clause, verb + 1)
    return word_at(clause, verb) in ("is", "are") and (following == "shown" or "VBG" in lexicon.verb_forms(following))


def is_past(clause: Tokens) -> bool:
    verb = word_at(clause, find_verb(clause) or 0)
    forms = lexicon.verb_forms(verb)
    lacks_its_s = word_at(clause, 0) in ("it", "he", "she")  # "It fell" cannot be the verb "to fell".
    return verb in ("was", "were") or ("VBD" in forms and (lacks_its_s or "VB" not in forms))


def noun_phrase_end(tokens: Tokens, start: int) -> int:
    """Where the simple noun phrase at `start` ends."""
    first = word_at(tokens, start)
    if first in _PRONOUNS:
        return start + 1
    end = start + (first in v.DETERMINERS)
    while end < len(tokens) and tokens[end].word[0].isalnum() and tokens[end].word not in v.FUNCTION_WORDS:
        before = tokens[end - 1].word
        follows_noun = end > start + 1 and lexicon.can_be(before, "NOUN") and not lexicon.can_be(before, "ADJ")
        if follows_noun and lexicon.verb_forms(tokens[end].word) & {"VBG", "VBN"}:
            break
        end += 1
    return noun_phrase_end(tokens, end + 1) if word_at(tokens, end) == "'s" else end


def invert(clause: Tokens, tag_verb: str = "") -> Tokens | None:
    """The yes/no question for a statement: "the dog barks" -> "does the dog bark". None if it is no statement."""
    if not clause or clause[0].word in v.AUXILIARIES | v.WH_WORDS | v.CONJUNCTIONS:
        return None
    index = find_verb(clause, tag_verb if tag_verb in v.DO else "")
    if index is None or (tag_verb in v.BE and clause[index].word not in v.AUXILIARIES):
        contracted = [i for i, token in enumerate(clause[:-1]) if token.word == "'s"]
        if contracted:  # "The dog's asleep".
            index = contracted[-1]
            clause = [*clause[:index], Token(tag_verb if tag_verb == "has" else "is", ""), *clause[index + 1 :]]
    if index is None:
        return None
    verb, subject, rest = clause[index].word, _mid_sentence(clause[:index]), clause[index + 1 :]
    if verb in v.HAVE and ("to", "be") in (tuple(words(rest[:2])), tuple(words(rest[1:3]))):
        verb, rest = "must", rest[words(rest).index("be") :]
    if verb in v.AUXILIARIES and not _is_main_verb(verb, rest, tag_verb):
        if verb == "must" and word_at(rest, 0) == "be":
            many = lexicon.is_plural(subject[-1].word) or (subject[0].word == "there" and _counts_several(rest[1:]))
            verb, rest = "are" if many else "is", rest[1:]
        if word_at(rest, 0) == "not":
            rest = [*new_words("not"), *rest[1:]]
        return [*new_words(verb), *subject, *spaced(rest)] if rest else None
    do = {"has": "does", "have": "do", "had": "did"}.get(verb, verb if verb in v.DO else "")
    do = do or _tense(clause, index, tag_verb if tag_verb in v.DO else "")
    base = "do" if verb in v.DO else lexicon.past_tense_base(verb) if do == "did" else lexicon.lemma(verb, "VERB")
    return [*new_words(do), *subject, *new_words(verb if do == "do" else base), *rest]


def _counts_several(tokens: Tokens) -> bool:
    return any(lexicon.is_plural(token.word) for token in tokens[: noun_phrase_end(tokens, 0)])


def _is_main_verb(verb: str, rest: Tokens, tag_verb: str) -> bool:
    """Whether "have" or "do" is the verb itself ("has a collar") and not a helper ("has left")."""
    following = next((t.word for t in rest if not lexicon.is_only(t.word, "ADV") and t.word != "just"), "")
    if following == "not":
        return False
    if verb in v.HAVE:
        if tag_verb not in v.HAVE and following.endswith("ed") and lexicon.is_plural(word_at(rest, 1)):
            return True  # "has tinted windows"
        return tag_verb in v.DO or not (following in ("been", "got") or "VBN" in lexicon.verb_forms(following))
    return verb in v.DO and "VB" not in lexicon.verb_forms(following)


def _mid_sentence(subject: Tokens) -> Tokens:
    """The subject without the capital that it had only for coming first."""
    first = subject[0]
    is_name = not lexicon.is_known(first.word) or first.word == "i"
    if first.word not in v.FUNCTION_WORDS and not lexicon.is_plural(first.word) and not lexicon.is_number(first.word):
        is_name = is_name or len(subject) == 1 or subject[1].text[:1].isupper()
    if first.text[:1].isupper() and first.text[1:] == first.text[1:].lower() and not is_name:
        first = first._replace(text=first.text.lower())
    return spaced([first, *subject[1:]])


def affirm(question: Tokens) -> Tokens:
    """A yes/no question without the negation of its main verb: "is there no dog" -> "is there a dog"."""
    if word_at(question, 1) == "not":
        return [*new_words(question[0].word), *spaced(question[2:])]
    for i, token in enumerate(question[1:], start=1):
        word, following = token.word, word_at(question, i + 1)
        if not following and word not in v.OPEN_FORMS:
            break
        if i > 2 and (word in _RELATIVES or word in v.CONJUNCTIONS or word in v.AUXILIARIES - v.HAVE or word == ","):
            break
        if word == "not" and following not in ("to", "only"):
            return [*question[:i], *spaced(question[i + 1 :])]
        before = question[i - 1].word
        if word == "no" and (i == 1 or following == "longer" or before in _BEFORE_NO or before.endswith("ing")):
            if following == "longer":
                return [*question[:i], *new_words("still"), *question[i + 2 :]]
            if following == "one":
                return [*question[:i], *new_words("anyone"), *question[i + 2 :]]
            return [*question[:i], *new_words(_article(question, i + 1)), *question[i + 1 :]]
        if word in v.OPEN_FORMS:
            return [*question[:i], *new_words(v.OPEN_FORMS[word]), *question[i + 1 :]]
    return question


def _article(tokens: Tokens, start: int) -> str:
    noun_phrase = words(tokens[start : max(noun_phrase_end(tokens, start), start + 1)])
    if tokens[0].word in ("are", "were") and tokens[1].word == "there":
        return "any"
    if noun_phrase[-1] in v.MASS_NOUNS or any(lexicon.is_plural(word) for word in noun_phrase):
        return "any"
    first = noun_phrase[0]
    vowel = (first[0] in "aeiou" and not first.startswith(("uni", "use", "ute", "eu"))) or first.startswith("hour")
    return "an" if vowel else "a"
