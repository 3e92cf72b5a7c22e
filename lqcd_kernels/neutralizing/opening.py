"""Turn a question that leads (a tag, a negative, a request to agree) into an open one."""

from .asking import starts_command, starts_question
from .english import grammar, lexicon
from .english import vocabulary as v
from .english.tokens import DASH, ELLIPSIS, Tokens, new_words, spaced, word_at, words
from .patterns import framing, tags

_PAUSES = (",", DASH, ELLIPSIS, ";", ":")
_LONGEST_TAG = 9


def open_question(tokens: Tokens, *, has_question_mark: bool) -> Tokens | None:
    """The open form of a leading question, or None if `tokens` is not one."""
    body = tokens[framing.PREAMBLES.skip(tokens) :]
    claim, tag = split_tag(body, has_question_mark=has_question_mark)
    framed = tags.AGREEMENT_FRAMES.at_start(claim)
    if framed and (opened := question_from_claim(_after_frame(claim, framed))):
        return opened
    if starts_question(claim):
        is_yes_no = claim[0].word in v.AUXILIARIES and (word_at(claim, 1) == "not" or "or" not in words(claim))
        is_request = word_at(claim, 1) in ("you", "i", "we") and word_at(claim, 2) != "not"
        opened = grammar.affirm(claim) if is_yes_no and not is_request else claim
        return _without_emphasis(opened) if opened != claim else None
    if starts_command(claim):
        return None
    if tag:
        return question_from_claim(claim, tag)
    # "The door is open?", but not "The capital is what?" or "If it is open, can I go in?".
    said = set(words(claim))
    if word_at(claim, 0) == "surely" or (has_question_mark and not said & (v.WH_WORDS | {"or", "if", "_", ",", ":"})):
        return question_from_claim(claim) if word_at(claim, len(claim) - 1) not in v.PREPOSITIONS else None
    return None


def _after_frame(tokens: Tokens, length: int) -> Tokens:
    """What follows "Don't you think that", with the "that" if it points: "that's a dog", "that man is tall"."""
    following = word_at(tokens, length)
    if word_at(tokens, length - 1) == "that" and following and not grammar.starts_noun_phrase(following):
        is_subject = lexicon.is_plural(following) or tokens[length].text.istitle() or following in v.MASS_NOUNS
        if not is_subject or lexicon.lemma(following, "VERB") in v.LIKELY_VERBS:
            length -= 1
    return tokens[length:]


def split_tag(tokens: Tokens, *, has_question_mark: bool) -> tuple[Tokens, Tokens]:
    """A claim and the tag after it, which is empty if there is none."""
    for start in range(max(len(tokens) - _LONGEST_TAG, 1), len(tokens) - 1):
        tag = tokens[start + 1 :]
        if tokens[start].word in _PAUSES and tags.CHECKS.match(tag):
            return tokens[:start], tag
        if tokens[start].word == "(" and tag[-1].word == ")" and tags.CHECKS.match(_without_marks(tag)):
            return tokens[:start], tag
    if starts_question(tokens) or len(tokens) < 4:
        return tokens, []
    length = tags.BARE_TAGS.at_end(tokens)
    last, before = tokens[-1].word, tokens[-2].word
    if not length and before in v.AUXILIARIES and last in v.SUBJECT_PRONOUNS and grammar.is_clause(tokens[:-2]):
        length = 2 if has_question_mark or {"not", "no"} & set(words(tokens)) else 0
    if not length and last in ("right", "correct", "yeah", "no", "eh") and grammar.is_clause(tokens[:-1]):
        is_tag = has_question_mark or (last == "right" and not before.endswith("ing"))
        length = int(is_tag and not tags.BEFORE_RIGHT_AS_A_SIDE.match(tokens[-2:-1]))
    return tokens[: len(tokens) - length], tokens[len(tokens) - length :]


def _without_marks(tokens: Tokens) -> Tokens:
    return [token for token in tokens if token.word[0].isalnum()]


def question_from_claim(claim: Tokens, tag: Tokens | None = None) -> Tokens | None:
    """Ask whether a claim holds, leaving out who believes it and how strongly. None if it is not a clause."""
    tag_words = [word for word in words(tag or []) if word != "not"]
    if tag_words != ["does", "it"] or word_at(claim, 0) != "it":  # That tag asks about "it looks like" itself.
        claim = bare_claim(claim)
    mirrors_verb = len(tag_words) == 2 and tag_words[0] in v.AUXILIARIES and tag_words[1] in v.SUBJECT_PRONOUNS
    setting, claim = _split_setting(claim)
    if tags.REPORTING_VERBS.occur_in(claim):
        return None
    question = grammar.invert(_without_emphasis(claim), tag_words[0] if mirrors_verb else "")
    is_fragment = bool(claim) and not grammar.has_verb(claim) and claim[0].word not in v.AUXILIARIES
    if question is None and tag and is_fragment and (mirrors_verb or claim[0].word in ("a", "an")):
        # "A dog, isn't it?" leaves its verb and subject to the tag.
        lowered = claim[0]._replace(text=claim[0].text.lower()) if claim[0].word in v.DETERMINERS else claim[0]
        question = new_words(" ".join(tag_words) if mirrors_verb else "is it") + spaced([lowered, *claim[1:]])
    return [*setting, *grammar.affirm(question)] if question else None


def bare_claim(claim: Tokens) -> Tokens:
    while skipped := tags.STANCE_FRAMES.skip(claim) or framing.PREAMBLES.skip(claim):
        claim = _after_frame(claim, skipped)
    if skipped := framing.CONNECTIVES.skip(claim):
        claim = claim[skipped:]
    return claim[: len(claim) - tags.AFTERTHOUGHTS.at_end(claim)]


def _split_setting(claim: Tokens) -> tuple[Tokens, Tokens]:
    """Part "In this photo," from the clause after it."""
    said = words(claim)
    if said and (said[0] in v.PREPOSITIONS or said[0] in ("if", "when", "based", "judging")) and "," in said:
        cut = said.index(",") + 1
        return claim[:cut], claim[cut:]
    return [], claim


def _without_emphasis(tokens: Tokens) -> Tokens:
    kept: Tokens = []
    index = 0
    while index < len(tokens):
        length = tags.EMPHASIS.at_start(tokens, index)
        if length and word_at(tokens, index + length) not in ("visible", "marked", "one"):
            index += length
        else:
            kept.append(tokens[index])
            index += 1
    return kept
