"""Recognise the start of a question or a command."""

from .english import grammar, lexicon
from .english import vocabulary as v
from .english.tokens import Tokens, word_at
from .patterns import cues, framing

_WH_PHRASE_LENGTH = 7  # "How many of the red cars are ..."


def starts_question(tokens: Tokens) -> bool:
    """Whether the word order is a question's, whatever the punctuation."""
    tokens = tokens[framing.PREAMBLES.skip(tokens) :]
    if word_at(tokens, 0) in v.PREPOSITIONS and word_at(tokens, 1) in v.WH_WORDS - {"when", "why"}:
        tokens = tokens[1:]
    first, second = word_at(tokens, 0), word_at(tokens, 1)
    if first in v.WH_WORDS:
        if first in ("when", "where") and second:
            return second in v.AUXILIARIES or second in ("to", "in", "on", "exactly")
        return second not in v.SUBJECT_PRONOUNS and not (first == "what" and second in ("a", "an"))
    if first not in v.AUXILIARIES:
        return False
    subject = word_at(tokens, 2) if second == "not" else second
    if grammar.starts_noun_phrase(subject) or subject in v.PLURALS_WITHOUT_S:
        return True
    if subject in v.FUNCTION_WORDS or not subject[:1].isalnum() or lexicon.is_only(subject, "ADV"):
        return False
    # "Don't explain" and "Can't see it" have no subject.
    if (first, second) == ("do", "not"):
        return lexicon.is_plural(subject)
    return first in v.BE or "VB" not in lexicon.verb_forms(subject) or (second != "not" and first != "do")


def starts_command(tokens: Tokens) -> bool:
    tokens = tokens[framing.PREAMBLES.skip(tokens) :]
    first, second = word_at(tokens, 0), word_at(tokens, 1)
    if framing.REQUESTS.at_start(tokens):
        return not cues.PERSONAL_CUES.at_start(tokens)
    if second in v.AUXILIARIES or (first, second) == ("answer", ":") or cues.PERSONAL_CUES.at_start(tokens):
        return False
    if framing.REMINDERS.at_start(tokens) or (second == "a" and word_at(tokens, 2) in v.AUXILIARIES):
        return False  # "Note that ...", "Angle A is ...".
    if first in v.COMMAND_VERBS:
        return not (first in ("think", "guess") and second in ("it", "so", "there", "this", "that", "not"))
    takes_object = second in v.DETERMINERS or second in ("me", "it", "them")
    is_verb = "VB" in lexicon.verb_forms(first) and (first == "correct" or not lexicon.can_be(first, "ADJ"))
    return takes_object and is_verb


def starts_question_mid_sentence(tokens: Tokens) -> bool:
    """A stricter test, for where no punctuation says that a clause begins: "... a dog what animal is this"."""
    first, second = word_at(tokens, 0), word_at(tokens, 1)
    if first in v.WH_WORDS:
        for token in tokens[1:_WH_PHRASE_LENGTH]:
            if token.word in v.AUXILIARIES:
                return first not in ("which", "who") or token is not tokens[1] or word_at(tokens, 2) in v.DETERMINERS
            if token.word in v.SUBJECT_PRONOUNS or (token.word in v.DETERMINERS and token is tokens[1]):
                return False
        return first == "how" and second == "many"
    if first in v.AUXILIARIES:
        return len(tokens) > 2 and (second in v.SUBJECT_PRONOUNS | v.DEMONSTRATIVES or second == "the")
    return first in ("describe", "identify", "explain", "tell", "answer", "please") and starts_command(tokens)
