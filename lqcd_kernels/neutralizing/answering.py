"""Recognise words that read as an answer to the question."""

from .english import grammar, lexicon
from .english import vocabulary as v
from .english.tokens import QUOTE, Tokens, content_stems, has_number, is_english, word_at, words
from .patterns import framing, givens, hints, premises
from .question import Question

_LONGEST_BARE_ANSWER = 7
_JOINTS = (",", "and", "so", "but", "—", ";", ":")


def answers(statement: Tokens, question: Question) -> bool:
    """Whether the statement, taken whole, reads as an answer."""
    said, stems = words(statement), content_stems(statement)
    if not said:
        return False
    new = stems - question.stems
    if hints.VERDICTS.at_start(statement) or (question.wants_color and not v.COLORS.isdisjoint(said)):
        return True
    if stands_in(statement, question):
        return True
    if question.wants_number and (has_number(statement) or "one" in said):
        return _gives_the_number(statement, question)
    if has_number(statement) and stems & question.stems and new <= v.MEASURING_WORDS and not question.has_number:
        return not question.wants_yes_or_no  # "The slope is 2".
    if question.has_options and ((new and new <= question.options) or hints.NAMES_AN_OPTION.occur_in(statement)):
        return True
    if said[0] in ("all", "every") and (question.wants_identity or lexicon.is_plural(said[-1])):
        return False  # A general rule, for the question to apply.
    if (
        question.wants_yes_or_no
        and stems & question.stems
        and not givens.MEASURES.occur_in(statement)
        and QUOTE not in said
    ):
        return len(new) <= 2
    if len(question.stems) > 1 and question.stems <= stems and not has_number(statement):
        return True  # The question's own words, and something more: "March is the highest month".
    is_naming = grammar.only_points(statement) and said[1] in v.BE and len(stems) <= 3
    return is_naming and question.wants_identity


def stands_in(statement: Tokens, question: Question) -> bool:
    """Whether it leans on the question for its noun, as only an answer does: "I saw one", "We ordered nine"."""
    if question.needs_working or question.needs_context or question.has_number:
        return False
    if question.counted:
        return hints.BARE_NUMBERS.occur_in(statement)
    return question.asks_existence and hints.STAND_INS.occur_in(statement)


def _gives_the_number(statement: Tokens, question: Question) -> bool:
    """Whether its number is the one asked for, and not one to work from."""
    said, stems = words(statement), content_stems(statement)
    numbers = [index for index, word in enumerate(said) if lexicon.is_number(word)]
    new = stems - question.stems
    if len(numbers) > 1 and "or" not in said and new:
        return False  # "There are 4 rows of 6 chairs" leaves the sum to do.
    if question.needs_working and said[0] in ("a", "an", "one"):
        return False  # A rate: "A ticket costs $4".
    if new <= v.MEASURING_WORDS:
        if not question.needs_working or (grammar.only_points(statement) and not new):
            return True
        return not question.has_number and (not new or bool(stems - new) or hints.READINGS.occur_in(statement))
    if question.needs_working:
        return False
    if not question.counted:
        return hints.READINGS.occur_in(statement)
    counts_the_same = content_stems(statement[numbers[0] : numbers[0] + 4]) & question.counted
    return bool(counts_the_same) or grammar.is_progressive(statement)


def restates(statement: Tokens, question: Question) -> bool:
    """Whether it is the question again with the answer filled in, whatever else it looks like."""
    stems = content_stems(statement)
    if not stems & question.stems or "=" in words(statement):
        return False
    is_whole = question.stems <= stems and not has_number(statement) and not question.needs_working
    return is_whole or grammar.only_points(statement)


def ends_in_answer(statement: Tokens, question: Question) -> bool:
    """Whether a later clause answers, whatever leads up to it: "I was there and it's a dog"."""
    for index in range(2, len(statement) - 1):
        word, before = statement[index].word, statement[index - 1].word
        opens_clause = word in v.POINTERS or word == "there" or (word == "the" and before in _JOINTS)
        if opens_clause and (before in _JOINTS or before not in v.WH_WORDS | v.CONJUNCTIONS):
            clause = statement[index:]
            is_background = not v.FIRST_PERSON.isdisjoint(words(clause)) or givens.BACKGROUND.occur_in(clause)
            if not is_background and answers(clause, question) and grammar.is_clause(clause):
                return True
    return False


def is_bare_answer(fragment: Tokens, question: Question, *, trails_question: bool = False) -> bool:
    """Whether a few words with no verb offer an answer: "Red.", "No dog here.", "A poodle.".

    Straight after the question, on its line, any such words do unless they say how to answer or what is meant.
    """
    fragment = fragment[premises.QUANTIFIERS.at_start(fragment) :] if question.wants_number else fragment
    said = words(fragment)
    if not 0 < len(said) <= _LONGEST_BARE_ANSWER or not {"or", "/", ":", "'", QUOTE}.isdisjoint(said):
        return False
    if any(kind.occur_in(fragment) for kind in (framing.COURTESIES, givens.GIVENS, givens.NARROWINGS)):
        return False
    if not v.FIRST_PERSON.isdisjoint(said) or (len(said) > 3 and not is_english(fragment)):
        return False
    if question.needs_working and has_number(fragment) and content_stems(fragment) - question.stems:
        return False
    if said[0] in v.PREPOSITIONS | v.CONJUNCTIONS | v.WH_WORDS and said[:2] != ["what", "a"]:
        return trails_question and question.wants_place and said[0] in v.PREPOSITIONS and said[0] != "for"
    if word_at(fragment, 0) in ("a", "an", "not", "none") and not has_number(fragment[2:]):
        return True
    takes_any_words = not (question.wants_writing or question.counted or question.needs_working or question.wants_color)
    return answers(fragment, question) or (trails_question and takes_any_words)
