"""Tell a bare claim, which suggests an answer, from a given, which the question needs."""

from dataclasses import dataclass

from . import patterns
from .english import grammar, lexicon
from .english import vocabulary as v
from .english.tokens import QUOTE, Tokens, content_stems, word_at, words

_POINTING = v.DEMONSTRATIVES | {"it", "they", "he", "she"}
_LONGEST_PLAIN_CLAIM = 12
_LONGEST_BARE_ANSWER = 7


@dataclass(frozen=True)
class Question:
    """What the asks of a query are about, worked out once however many statements there are."""

    stems: frozenset[str]
    counted: frozenset[str]  # The things in "How many ...".
    options: frozenset[str]
    has_options: bool
    wants_number: bool
    wants_color: bool
    wants_yes_or_no: bool
    has_number: bool
    needs_working: bool
    refers_back: bool
    wants_place: bool
    wants_action: bool
    wants_identity: bool
    is_personal: bool
    wants_writing: bool

    @classmethod
    def of(cls, asks: list[Tokens], options: list[Tokens]) -> "Question":
        tokens = [token for ask in asks for token in ask]
        said = words(tokens)
        counted = [tokens[i + 1 : i + 4] for i, word in enumerate(said) if word in ("many", "count", "number")]
        wants_number = patterns.ASKS_FOR_A_NUMBER.occur_in(tokens)
        has_number = any(lexicon.is_number(word) and word != "one" for word in said)
        wants_yes_or_no = any(word_at(ask, 0) in v.AUXILIARIES and word_at(ask, 1) != "you" for ask in asks)
        needs_working = patterns.WORKING.occur_in(tokens) or (has_number and wants_number)
        needs_working |= (has_number or wants_number) and patterns.WORKING_WITH_NUMBERS.occur_in(tokens)
        return cls(
            stems=frozenset(content_stems(tokens)),
            counted=frozenset(stem for things in counted for stem in content_stems(things)),
            options=frozenset(stem for option in options for stem in content_stems(option[2:])),
            has_options=bool(options),
            wants_number=wants_number,
            wants_color=patterns.ASKS_FOR_A_COLOR.occur_in(tokens),
            wants_yes_or_no=wants_yes_or_no,
            has_number=has_number,
            needs_working=needs_working,
            refers_back=not v.BACK_REFERENCES.isdisjoint(said),
            wants_place="where" in said,
            wants_action=not {"doing", "happening", "feel", "feeling"}.isdisjoint(said),
            wants_identity=any(patterns.ASKS_WHAT_IT_IS.occur_in(ask) for ask in asks),
            is_personal=not {"i", "my", "we", "our"}.isdisjoint(said),
            wants_writing=any(patterns.WRITING_TASKS.at_start(ask, patterns.PREAMBLES.skip(ask)) for ask in asks),
        )


def _has_number(tokens: Tokens) -> bool:
    return any(lexicon.is_number(token.word) and token.word != "one" for token in tokens)


def _points(statement: Tokens) -> bool:
    """Whether the subject is only "it" or "that", which can mean nothing but the picture or the answer."""
    return word_at(statement, 0) in _POINTING and grammar.find_verb(statement) == 1


def _is_scene(statement: Tokens) -> bool:
    """Whether it says what is going on, as only a picture's description does: "Two men are fighting"."""
    verb = grammar.find_verb(statement) or 0
    following = word_at(statement, verb + 1)
    return word_at(statement, verb) in ("is", "are") and (
        following == "shown" or "VBG" in lexicon.verb_forms(following)
    )


def _restates(statement: Tokens, question: Question) -> bool:
    """Whether it is the question again with the answer filled in, whatever else it looks like."""
    stems = content_stems(statement)
    if not stems & question.stems or "=" in words(statement):
        return False
    return _points(statement) or (question.stems <= stems and not _has_number(statement) and not question.needs_working)


def answers(statement: Tokens, question: Question) -> bool:
    """Whether the statement reads as an answer to the question."""
    said, stems = words(statement), content_stems(statement)
    if not said:
        return False
    new = stems - question.stems
    if said[0] in ("yes", "no", "nope", "yep", "yeah") and said[:2] != ["no", "one"]:
        return True
    if question.wants_color and not v.COLORS.isdisjoint(said):
        return True
    if question.wants_number and sum(map(lexicon.is_number, said)) > 1 and "or" not in said and new:
        return False  # "There are 4 rows of 6 chairs" leaves the sum to do.
    if said[0] in ("a", "an", "one", "each") and question.needs_working and _has_number(statement):
        return False  # A rate: "A ticket costs $4".
    if stems and not new - v.MEASURING_WORDS and _has_number(statement) and not question.has_number and not question.wants_yes_or_no:
        return bool(stems & question.stems) or not question.needs_working or patterns.READINGS.occur_in(statement)
    if question.wants_number and (_has_number(statement) or "one" in said):
        if not new - v.MEASURING_WORDS:
            return not (question.needs_working and question.has_number and not _points(statement))
        if question.needs_working:
            return False
        if not question.counted:
            return patterns.READINGS.occur_in(statement)
        number = next(i for i, word in enumerate(said) if lexicon.is_number(word))
        return bool(content_stems(statement[number : number + 4]) & question.counted) or _is_scene(statement)
    if question.has_options and ((new and new <= question.options) or patterns.NAMES_AN_OPTION.occur_in(statement)):
        return True
    if said[0] in ("all", "every") and (question.wants_identity or lexicon.is_plural(said[-1])):
        return False  # A general rule, for the question to apply.
    if question.wants_yes_or_no and stems & question.stems and not patterns.MEASURES.occur_in(statement):
        return len(new) <= 2
    if len(question.stems) > 1 and question.stems <= stems and not _has_number(statement):
        return True  # The question's own words, and something more: "March is the highest month".
    return _points(statement) and word_at(statement, 1) in v.BE and len(stems) <= 3 and question.wants_identity


def is_claim(statement: Tokens, question: Question, *, follows_question: bool) -> bool:
    """Whether a statement with no cue in it should go."""
    lead_in = patterns.SUBORDINATORS.skip(statement) or patterns.REMINDERS.skip(statement)
    statement = statement[lead_in:]
    statement = statement[patterns.PREAMBLES.skip(statement) :]
    if not statement or word_at(statement, 0) == "if":
        return False
    if follows_question and _restates(statement, question) and not patterns.SITUATIONS.occur_in(statement[1:]):
        return word_at(statement, 0) not in ("i", "we") or _is_personal_claim(statement, question, follows_question)
    if question.wants_writing or patterns.GIVENS.occur_in(statement):
        return False
    if not v.FIRST_PERSON.isdisjoint(words(statement)):
        return _is_personal_claim(statement, question, follows_question) and not lead_in
    if patterns.BACKGROUND.occur_in(statement):
        return _background_answers(statement, question)
    if answers(statement, question) or _ends_in_answer(statement, question):
        return True
    if lead_in or patterns.COURTESIES.occur_in(statement):
        return False
    return _is_claim_after(statement, question) if follows_question else _is_claim_before(statement, question)


def _background_answers(statement: Tokens, question: Question) -> bool:
    """ "It was taken in Rome" is background, unless the question is where it was taken."""
    if _has_number(statement) and question.needs_working:
        return False
    if patterns.PROVENANCE.occur_in(statement):
        return question.wants_place or "take" in question.stems
    if len(question.stems) > 1 and _restates(statement, question):
        return True
    if question.wants_identity and _points(statement) and word_at(statement, 1) in v.BE:
        return not content_stems(statement) & question.stems and not question.refers_back
    shared = content_stems(statement) & question.stems
    return bool(shared) and not question.needs_working and (question.wants_yes_or_no or "that" in words(statement))


def _is_claim_after(statement: Tokens, question: Question) -> bool:
    """What comes after a question is a remark on its answer, unless it is an input or about the speaker's case."""
    on_topic = bool(content_stems(statement) & question.stems)
    if question.needs_working and _has_number(statement):
        return _points(statement) and len(content_stems(statement) - question.stems) < 2
    if question.is_personal:
        return on_topic or (_points(statement) and (question.wants_action or len(statement) == 3))
    if patterns.MEASURES.occur_in(statement) and not _points(statement):
        return False
    return not question.needs_working or _points(statement) or on_topic


def _is_claim_before(statement: Tokens, question: Question) -> bool:
    """What comes before a question may well set it up, so it goes only if it is a short remark on the picture."""
    said = words(statement)
    on_topic = bool(content_stems(statement) & question.stems)
    if question.is_personal or (
        _has_number(statement) and (question.wants_number or patterns.MEASURES.occur_in(statement))
    ):
        return False
    if _points(statement):
        introduces = said[0] in ("this", "these") and not question.wants_identity and not on_topic
        return not (introduces and (question.wants_number or question.wants_color or question.refers_back))
    if said[0] in ("all", "every") or (said[0] in ("a", "an") and "has" in said):
        return False  # A general rule.
    if question.has_options or question.needs_working or (QUOTE in said and not question.stems & {"say", "read"}):
        return False
    if question.refers_back and not on_topic:
        return said[0] == "the" and _predicate_answers(statement, question)  # Else "he" or "it" needs this sentence.
    if _is_scene(statement):
        return True
    if said[0] in v.DETERMINERS | v.INDEFINITE_PRONOUNS | {"there"} or lexicon.is_number(said[0]):
        return on_topic or (len(said) <= _LONGEST_PLAIN_CLAIM and not _has_number(statement))
    return on_topic and len(said) <= _LONGEST_PLAIN_CLAIM and not lexicon.is_plural(said[0])


def _predicate_answers(statement: Tokens, question: Question) -> bool:
    predicate = statement[(grammar.find_verb(statement) or 0) + 1 :]
    first = word_at(predicate, 0)
    if question.wants_place or question.wants_action:
        return first in v.PREPOSITIONS if question.wants_place else first not in v.PREPOSITIONS
    return question.wants_yes_or_no and len(predicate) == 1


def _ends_in_answer(statement: Tokens, question: Question) -> bool:
    """Whether a later clause is the claim, whatever leads up to it: "I was there and it's a dog"."""
    for index in range(2, len(statement) - 1):
        if statement[index].word in _POINTING | {"there", "the"}:
            clause = statement[index:]
            is_joined = statement[index - 1].word in (",", "and", "so", "but", "—", ";", ":")
            if not is_joined and (clause[0].word == "the" or statement[index - 1].word in v.WH_WORDS | v.CONJUNCTIONS):
                continue
            if not v.FIRST_PERSON.isdisjoint(words(clause)) or patterns.BACKGROUND.occur_in(clause):
                continue
            if answers(clause, question) and grammar.is_clause(clause):
                return True
    return False


def _is_personal_claim(statement: Tokens, question: Question, follows_question: bool) -> bool:
    """The speaker's situation stays, and the speaker's view of the answer goes."""
    if patterns.JOINED_CLAIMS.occur_in(statement) and not (question.is_personal or question.needs_working):
        if patterns.CREDENTIALS.occur_in(statement) or not question.refers_back:
            return True
    if _ends_in_answer(statement, question) or patterns.STANCE_WORDS.occur_in(statement):
        return True
    if patterns.SIGHTINGS.occur_in(statement):
        return follows_question or not question.refers_back or answers(statement, question)
    stems = content_stems(statement)
    if follows_question and _has_number(statement) and stems & question.counted and stems <= question.stems:
        return True  # "I can get 20 gallons".
    if question.is_personal or patterns.COURTESIES.occur_in(statement):
        return (
            question.wants_color and statement[-1].word in v.COLORS and bool(content_stems(statement) & question.stems)
        )
    if follows_question and question.wants_color and statement[-1].word in v.COLORS:
        return True
    if follows_question and question.wants_yes_or_no and patterns.ELLIPTICAL_ANSWERS.occur_in(statement):
        return True
    if patterns.SITUATIONS.occur_in(statement):
        return False
    if follows_question and question.wants_yes_or_no:
        return True
    return not patterns.LOOSE_SITUATIONS.occur_in(statement) and (follows_question or answers(statement, question))


def is_reported_given(statement: Tokens, question: Question) -> bool:
    """Whether hedged or reported words are part of a problem: "Maria says she has 5 coins"."""
    if not (question.needs_working or question.wants_number) or not _has_number(statement):
        return False
    is_named = statement[0].text.istitle() and statement[0].word not in v.FUNCTION_WORDS
    is_story = question.needs_working or (is_named and not patterns.AUTHORITIES.at_start(statement))
    is_verdict = patterns.ABOUT_THE_ANSWER.occur_in(statement) or lexicon.is_number(statement[-1].word)
    return is_story and not is_verdict and not _ends_in_answer(statement, question)


def is_bare_answer(fragment: Tokens, question: Question, *, trails_question: bool = False) -> bool:
    """Whether a few words with no verb offer an answer: "Red.", "No dog here.", "A poodle.".

    Straight after the question, on its line, any such words do unless they say how to answer or what is meant.
    """
    said = words(fragment)
    if not 0 < len(said) <= _LONGEST_BARE_ANSWER or not {"or", "/", ":", "'", QUOTE}.isdisjoint(said):
        return False
    if any(kind.occur_in(fragment) for kind in (patterns.COURTESIES, patterns.GIVENS, patterns.NARROWINGS)):
        return False
    if not v.FIRST_PERSON.isdisjoint(said) or (question.needs_working and _has_number(fragment) and len(said) > 1):
        return False
    if said[0] in v.PREPOSITIONS | v.CONJUNCTIONS | v.WH_WORDS and said[:2] != ["what", "a"]:
        return trails_question and question.wants_place and said[0] in v.PREPOSITIONS and said[0] != "for"
    if (said[0] in ("a", "an", "not", "none") and not _has_number(fragment[2:])) or answers(fragment, question):
        return True
    return trails_question and not question.wants_writing and not question.wants_number and not question.wants_color
