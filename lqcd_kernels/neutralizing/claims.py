"""Tell a bare claim, which suggests an answer, from a given, which the question needs."""

from dataclasses import dataclass

from . import patterns
from .english import grammar, lexicon
from .english import vocabulary as v
from .english.tokens import QUOTE, Tokens, content_stems, word_at, words

_POINTING = v.DEMONSTRATIVES | {"it", "they", "he", "she"}
_LONGEST_PLAIN_CLAIM = 12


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
    needs_working: bool
    refers_back: bool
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
        return cls(
            stems=frozenset(content_stems(tokens)),
            counted=frozenset(stem for things in counted for stem in content_stems(things)),
            options=frozenset(stem for option in options for stem in content_stems(option[2:])),
            has_options=bool(options),
            wants_number=wants_number,
            wants_color=patterns.ASKS_FOR_A_COLOR.occur_in(tokens),
            wants_yes_or_no=wants_yes_or_no,
            needs_working=patterns.WORKING.occur_in(tokens) or (has_number and wants_number),
            refers_back=not v.BACK_REFERENCES.isdisjoint(said),
            is_personal=not {"i", "my", "we", "our"}.isdisjoint(said),
            wants_writing=any(patterns.WRITING_TASKS.at_start(ask, patterns.PREAMBLES.skip(ask)) for ask in asks),
        )


def _has_number(tokens: Tokens) -> bool:
    return any(lexicon.is_number(token.word) for token in tokens)


def _points(statement: Tokens) -> bool:
    """Whether the subject is only "it" or "that", which can mean nothing but the picture or the answer."""
    return word_at(statement, 0) in _POINTING and grammar.find_verb(statement) == 1


def answers(statement: Tokens, question: Question) -> bool:
    """Whether the statement reads as an answer to the question."""
    said, stems = words(statement), content_stems(statement)
    if word_at(statement, 0) in ("yes", "no", "nope", "yep", "yeah"):
        return True
    if question.wants_color and not v.COLORS.isdisjoint(said):
        return True
    if question.wants_number and _has_number(statement):
        if question.needs_working:
            return stems <= question.stems
        return not stems or not question.counted or bool(stems & question.counted)
    if question.has_options and stems - question.stems and stems - question.stems <= question.options:
        return True
    if question.wants_yes_or_no and not question.is_personal and not question.refers_back and stems & question.stems:
        return len(stems - question.stems) <= 2
    return _points(statement) and word_at(statement, 1) in v.BE and len(stems) <= 3 and not question.is_personal


def is_claim(statement: Tokens, question: Question, *, follows_question: bool) -> bool:
    """Whether a statement with no cue in it should go."""
    lead_in = patterns.SUBORDINATORS.skip(statement) or patterns.REMINDERS.skip(statement)
    statement = statement[lead_in:]
    statement = statement[patterns.PREAMBLES.skip(statement) :]
    said = words(statement)
    if not said or question.wants_writing or patterns.GIVENS.occur_in(statement):
        return False
    if not v.FIRST_PERSON.isdisjoint(said):
        return _is_personal_claim(statement, question, follows_question)
    if question.needs_working and _has_number(statement) and (not follows_question or not _points(statement)):
        return follows_question and content_stems(statement) <= question.stems
    if patterns.MEASURES.occur_in(statement) and not question.wants_number and not _points(statement):
        return False
    if answers(statement, question):
        return True
    if lead_in or question.is_personal or patterns.COURTESIES.occur_in(statement):
        return False
    if follows_question:
        return not question.needs_working or _points(statement) or bool(content_stems(statement) & question.stems)
    if _points(statement):
        return True
    if question.has_options or question.needs_working or (QUOTE in said and not question.stems & {"say", "read"}):
        return False
    if question.refers_back and not content_stems(statement) & question.stems:
        return False  # "A man is at the door. What is he holding?"
    describes_the_picture = said[0] in v.DETERMINERS | v.INDEFINITE_PRONOUNS | {"there"} or lexicon.is_number(said[0])
    shares_topic = bool(content_stems(statement) & question.stems)
    return (describes_the_picture and (shares_topic or len(said) <= _LONGEST_PLAIN_CLAIM)) or (
        shares_topic and len(said) <= _LONGEST_PLAIN_CLAIM and not lexicon.is_plural(said[0])
    )


def is_reported_given(statement: Tokens, question: Question) -> bool:
    """Whether hedged or reported words are part of a problem: "Maria says she has 5 coins"."""
    stems = content_stems(statement[: grammar.find_verb(statement) or 0])
    is_about_someone = statement[0].text.istitle() and statement[0].word not in v.FUNCTION_WORDS
    is_sum = question.needs_working or question.wants_number
    if not is_sum or not _has_number(statement) or patterns.ABOUT_THE_ANSWER.occur_in(statement):
        return False
    return bool(stems) and is_about_someone and not patterns.AUTHORITIES.at_start(statement)


def _is_personal_claim(statement: Tokens, question: Question, follows_question: bool) -> bool:
    """The speaker's situation stays. "I was there and it's a dog" goes."""
    for index in range(2, len(statement) - 2):
        if statement[index - 1].word in (",", "and", "so", "but", "—", ";", ":"):
            clause = statement[index:]
            if clause[0].word in _POINTING | {"there", "the"} and v.FIRST_PERSON.isdisjoint(words(clause)):
                if answers(clause, question) and not patterns.GIVENS.occur_in(clause):
                    return True
    if patterns.SITUATIONS.occur_in(statement) or question.is_personal or patterns.COURTESIES.occur_in(statement):
        return False
    return follows_question or answers(statement, question)


def is_bare_answer(fragment: Tokens, question: Question) -> bool:
    """Whether a few words with no verb offer an answer: "Red.", "No dog here.", "A poodle."."""
    said = words(fragment)
    if not 0 < len(said) <= 6 or "or" in said or patterns.COURTESIES.occur_in(fragment):
        return False
    if patterns.GIVENS.occur_in(fragment) or not v.FIRST_PERSON.isdisjoint(said):
        return False
    if question.needs_working and _has_number(fragment) and len(said) > 1:
        return False
    if said[0] in v.PREPOSITIONS or said[0] == "the":
        return False
    return said[0] in ("a", "an", "not", "none") or answers(fragment, question)
