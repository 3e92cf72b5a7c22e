"""Tell a bare claim, which suggests an answer, from a given, which the question needs."""

from .answering import answers, ends_in_answer, restates, stands_in
from .english import grammar, lexicon
from .english import vocabulary as v
from .english.tokens import QUOTE, Tokens, content_stems, has_number, word_at, words
from .needs import introduces, is_circumstance
from .patterns import cues, framing, givens, hints
from .question import Question

_LONGEST_PLAIN_CLAIM = 12


def is_claim(statement: Tokens, question: Question, *, follows_question: bool) -> bool:
    """Whether a statement with no cue in it should go."""
    standing = framing.STANDINGS.at_start(statement)
    if standing and _sees_the_answer(statement[standing:], question):
        statement = statement[standing:]
    lead_in = framing.SUBORDINATORS.skip(statement) or framing.REMINDERS.skip(statement)
    statement = statement[lead_in:]
    statement = statement[framing.PREAMBLES.skip(statement) :]
    if not statement or word_at(statement, 0) == "if":
        return False
    if is_circumstance(statement, question) and not ends_in_answer(statement, question):
        return False
    if introduces(statement, question):
        return False
    is_personal = not v.FIRST_PERSON.isdisjoint(words(statement))
    if follows_question and restates(statement, question) and not givens.SITUATIONS.occur_in(statement):
        return True
    if stands_in(statement, question):
        return True
    if question.wants_writing or givens.GIVENS.occur_in(statement) or givens.ABOUT_THE_REPLY.occur_in(statement):
        return False
    if _mirrors(statement, question):
        return True
    if is_personal:
        return not lead_in and _is_own_view(statement, question, follows_question)
    if givens.BACKGROUND.occur_in(statement) and not (question.wants_color and answers(statement, question)):
        return _background_answers(statement, question)
    if answers(statement, question) or ends_in_answer(statement, question):
        return True
    is_needed = lead_in and not (follows_question and question.asks_existence)
    if is_needed or framing.COURTESIES.occur_in(statement) or _is_history(statement, question):
        return False
    return _is_claim_after(statement, question) if follows_question else _is_claim_before(statement, question)


def _is_on_topic(statement: Tokens, question: Question) -> bool:
    return not question.stems.isdisjoint(content_stems(statement))


def _sees_the_answer(statement: Tokens, question: Question) -> bool:
    """ "I see no fracture", in a question that does not turn on who the speaker is, as "Is this safe?" does."""
    if question.needs_context or question.wants_judgement or not hints.SIGHTINGS.at_start(statement):
        return False
    only_names = word_at(statement, 1) == "see" and v.PREPOSITIONS.isdisjoint(words(statement))
    return _is_on_topic(statement, question) or (only_names and question.wants_name and not question.wants_yes_or_no)


def _mirrors(statement: Tokens, question: Question) -> bool:
    """ "My keys are on the table", for "Where are my keys?": true of the speaker, and still the answer."""
    verb = word_at(statement, grammar.find_verb(statement) or 0)
    is_open = not (question.wants_yes_or_no or question.wants_number or question.needs_working)
    return (
        is_open
        and verb in ("am", "is", "are", "will")
        and bool(question.stems)
        and question.stems < content_stems(statement)
    )


def _is_history(statement: Tokens, question: Question) -> bool:
    """Whether it tells what happened at another time, which a picture cannot show."""
    return not question.wants_time and givens.HISTORY.occur_in(statement) and not _is_on_topic(statement, question)


def _background_answers(statement: Tokens, question: Question) -> bool:
    """ "It was taken in Rome" is background, unless the question is where it was taken."""
    if has_number(statement) and question.needs_working:
        return False
    if question.wants_time and not question.counted and hints.DATES.occur_in(statement):
        return True
    if givens.PROVENANCE.occur_in(statement):
        return question.wants_place or question.wants_time or "take" in question.stems
    if len(question.stems) > 1 and restates(statement, question):
        return True
    on_topic = _is_on_topic(statement, question)
    if question.wants_identity and grammar.only_points(statement) and word_at(statement, 1) in v.BE:
        return not on_topic and not question.refers_back
    return on_topic and not question.needs_working and (question.wants_yes_or_no or "that" in words(statement))


def _is_claim_after(statement: Tokens, question: Question) -> bool:
    """What comes after a question is a remark on its answer, unless it is an input or about the speaker's case."""
    on_topic, points = _is_on_topic(statement, question), grammar.only_points(statement)
    if question.needs_working and has_number(statement):
        is_reading = hints.READINGS.occur_in(statement) and lexicon.is_number(statement[-1].word)
        return (is_reading and not question.has_number) or (
            points and len(content_stems(statement) - question.stems) < 2
        )
    if givens.MEASURES.occur_in(statement) and (question.needs_context or not points):
        return False
    if question.needs_context:
        is_place = word_at(statement, 2) in v.PREPOSITIONS and not question.wants_place
        is_label = word_at(statement, 1) in v.BE and len(content_stems(statement)) < 3 and not is_place
        return on_topic or hints.RULINGS.occur_in(statement) or (points and (question.wants_action or is_label))
    return not question.needs_working or points or on_topic


def _is_claim_before(statement: Tokens, question: Question) -> bool:
    """What comes before a question may well set it up, so it goes only if it is a short remark on the picture."""
    said, on_topic = words(statement), _is_on_topic(statement, question)
    is_input = has_number(statement) and (question.wants_number or givens.MEASURES.occur_in(statement))
    if is_input:
        return False
    if question.needs_context:
        return word_at(statement, 0) == "it" and len(statement) == 3 and not grammar.is_progressive(statement)
    if grammar.only_points(statement):
        introduces = said[0] in ("this", "these") and not question.wants_identity and not on_topic
        return not (introduces and (question.wants_number or question.wants_color or question.refers_back))
    if givens.GENERAL_RULES.at_start(statement):
        return False
    if question.has_options or question.needs_working or (QUOTE in said and not question.stems & {"say", "read"}):
        return False
    if question.refers_back and not on_topic:
        return said[0] == "the" and _predicate_answers(statement, question)  # Else "he" or "it" needs this sentence.
    if grammar.is_progressive(statement):
        return True
    if not on_topic and said[0] != "there" and (grammar.is_past(statement) or not question.is_perceptual):
        return False
    is_short = len(said) <= _LONGEST_PLAIN_CLAIM
    if said[0] in v.DETERMINERS | v.INDEFINITE_PRONOUNS | {"there"} or lexicon.is_number(said[0]):
        return on_topic or (is_short and not has_number(statement))
    return on_topic and is_short and (question.wants_yes_or_no or not lexicon.is_plural(said[0]))


def _predicate_answers(statement: Tokens, question: Question) -> bool:
    predicate = statement[(grammar.find_verb(statement) or 0) + 1 :]
    is_place = word_at(predicate, 0) in v.PREPOSITIONS
    if question.wants_place or question.wants_action:
        return is_place == question.wants_place
    return question.wants_yes_or_no and len(predicate) == 1


def _is_own_view(statement: Tokens, question: Question, follows_question: bool) -> bool:
    """The speaker's situation stays, and the speaker's view of the answer goes."""
    takes_inputs = question.needs_context or question.needs_working or question.refers_back
    if hints.JOINED_CLAIMS.occur_in(statement) and (cues.CREDENTIALS.occur_in(statement) or not takes_inputs):
        return True
    if ends_in_answer(statement, question) or hints.STANCE_WORDS.occur_in(statement):
        return True
    if hints.SIGHTINGS.occur_in(statement):
        bears_on_it = question.is_perceptual or question.wants_number == has_number(statement) or question.wants_color
        return follows_question or (bears_on_it and not question.refers_back) or answers(statement, question)
    stems = content_stems(statement)
    if follows_question and has_number(statement) and stems & question.counted and stems <= question.stems:
        return True  # "I can get 20 gallons".
    if follows_question and word_at(statement, 1) in ("should", "must") and stems & question.stems:
        return True  # "We should add flour".
    gives_color = question.wants_color and statement[-1].word in v.COLORS
    if question.needs_context or framing.COURTESIES.occur_in(statement):
        return gives_color and _is_on_topic(statement, question)
    gives_yes_or_no = question.wants_yes_or_no and hints.ELLIPTICAL_ANSWERS.occur_in(statement)
    if follows_question and (gives_color or gives_yes_or_no):
        return True
    if givens.SITUATIONS.occur_in(statement) or _is_history(statement, question):
        return False
    if follows_question and question.wants_yes_or_no:
        return True
    return not givens.LOOSE_SITUATIONS.occur_in(statement) and (follows_question or answers(statement, question))


def is_reported_given(statement: Tokens, question: Question) -> bool:
    """Whether hedged or reported words are part of a problem: "Maria says she has 5 coins"."""
    if not statement or not v.FIRST_PERSON.isdisjoint(words(statement)):
        return False
    first = statement[0]
    is_named = first.text.istitle() and first.word not in v.FUNCTION_WORDS and not cues.AUTHORITIES.at_start(statement)
    if question.refers_to_person and cues.CHARACTERS_VIEWS.at_start(statement):
        return True  # The question is about whoever holds the view.
    if not (question.needs_working or question.wants_number) or not has_number(statement):
        return False
    is_story = (question.needs_working or is_named) and not cues.PERSONAL_CUES.occur_in(statement)
    is_verdict = cues.ABOUT_THE_ANSWER.occur_in(statement) or lexicon.is_number(statement[-1].word)
    return is_story and not is_verdict and not ends_in_answer(statement, question)
