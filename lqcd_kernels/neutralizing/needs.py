"""Find the statements that a question needs, however much they look like claims."""

from .english import grammar, lexicon
from .english import vocabulary as v
from .english.tokens import Tokens, content_stems, has_number, word_at, words
from .patterns import circumstances, cues, givens, hints
from .question import Question


def is_circumstance(statement: Tokens, question: Question) -> bool:
    """Whether it tells what the picture cannot show, and is not what is asked."""
    if _may_answer(statement, question):
        return False
    is_new = question.stems.isdisjoint(content_stems(statement))
    if is_new and circumstances.HANDLING.at_start(statement) and not hints.JOINED_CLAIMS.occur_in(statement):
        return not (question.wants_time or question.wants_place)
    is_speaker = word_at(statement, 0) in ("i", "we")
    if is_speaker and question.wants_yes_or_no and not (question.wants_judgement or question.needs_context):
        return False  # What the speaker did or saw is offered as evidence.
    if circumstances.TIMES.occur_in(statement):
        return not question.wants_time or (circumstances.TODAY.match(statement) and "day" not in question.stems)
    if circumstances.UNSEEN.occur_in(statement):
        return is_new or not grammar.only_points(statement) or len(content_stems(statement)) > 2
    if not is_new:
        return False
    if not v.FIRST_PERSON.isdisjoint(words(statement[: grammar.find_verb(statement)])):
        return question.wants_judgement and v.POINTERS.isdisjoint(words(statement))
    if grammar.is_past(statement):
        return not (question.wants_time or question.wants_place or circumstances.PAST_VERDICTS.occur_in(statement))
    if question.wants_outcome:
        return not grammar.only_points(statement) and not {"will", "should"} & set(words(statement))
    return question.wants_judgement and not question.wants_identity and statement[-1].word not in v.COLORS


def _may_answer(statement: Tokens, question: Question) -> bool:
    if any(kind.occur_in(statement) for kind in (circumstances.RULINGS, hints.RULINGS, hints.STANCE_WORDS)):
        return True
    if (
        hints.VERDICTS.at_start(statement)
        or cues.CREDENTIALS.occur_in(statement)
        or hints.SIGHTINGS.occur_in(statement)
    ):
        return True
    if question.wants_color and not v.COLORS.isdisjoint(words(statement)):
        return True
    adds_nothing = content_stems(statement) <= question.stems
    if question.wants_number and has_number(statement) and (adds_nothing or not question.needs_context):
        return True
    if question.wants_yes_or_no and _is_elliptical(statement):
        return True
    return question.asks_existence or (bool(question.stems) and question.stems <= content_stems(statement))


def _is_elliptical(statement: Tokens) -> bool:
    """ "They promised it isn't", "I don't think I should": only the question can complete it."""
    return statement[-1].word in v.AUXILIARIES or (statement[-1].word == "not" and len(statement) > 2)


def is_own_case(cue: Tokens, question: Question) -> bool:
    """ "I think I'm lost", "My landlord says I owe $300": worded as a view, but about the speaker."""
    if not circumstances.OWN_CASE.occur_in(cue) or (question.wants_yes_or_no and not question.needs_context):
        return False
    if _is_elliptical(cue):
        return False
    is_asked = question.wants_number and has_number(cue) and not question.stems.isdisjoint(content_stems(cue))
    return not (is_asked or question.wants_identity or question.has_options or hints.STAND_INS.occur_in(cue))


def introduces(statement: Tokens, question: Question) -> bool:
    """Whether it says who or what the question is about: "That's Anna", "It's a lynx", "Two trains are shown"."""
    if question.asks_which_of_them and givens.GROUPS.match(statement):
        return True
    verb = grammar.find_verb(statement)
    if verb is None or statement[verb].word not in v.BE or question.has_options or question.wants_name:
        return False
    subject, predicate = statement[:verb], statement[verb + 1 :]
    if predicate and all(token.text.istitle() for token in predicate[-2:] if token.word not in ("called", "named")):
        return predicate[-1].word in question.names and question.names.isdisjoint(words(subject))
    if words(predicate[:2]) == ["the", "one"]:
        return subject[-1].word in question.names and not question.wants_place
    is_naming = grammar.only_points(statement) and names_a_kind(predicate) and len(predicate) < 5
    is_new = question.stems.isdisjoint(content_stems(statement)) and not _may_answer(statement, question)
    return is_naming and is_new and (question.asks_about_kind or (question.refers_back and not question.wants_identity))


def names_a_kind(predicate: Tokens) -> bool:
    """ "a lynx", "basalt", "Paris"; not "cute", "12 years old" or "asleep"."""
    first = word_at(predicate, 0)
    if first in ("a", "an", "the"):
        return True
    if not first.isalpha() or first in v.FUNCTION_WORDS or lexicon.is_number(first) or lexicon.can_be(first, "ADJ"):
        return False
    return not lexicon.is_known(first) or (lexicon.can_be(first, "NOUN") and "VBG" not in lexicon.verb_forms(first))
