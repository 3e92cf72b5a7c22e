"""The default neutralizer: decide which pieces of a query go, and which become open questions."""

from itertools import groupby, pairwise

from . import patterns
from .batches import check_query
from .claims import Question, answers, is_bare_answer, is_claim, is_reported_given
from .english import grammar
from .english import vocabulary as v
from .english.tokens import is_english, tokenize, word_at, words
from .opening import question_from_claim
from .pieces import CUES, Kind, Piece, Zone, join
from .protection import suggests_answer, unprotected
from .reading import core, read

_MOST_PASSES = 5


def neutralize(query: str) -> str:
    """Return `query` without what suggests an answer, in the user's own words wherever possible.

    Opinions, doubts, appeals to authority, pushback and bare claims go. Tags, negative questions and loaded
    why-questions become open questions. A query that is already neutral, or is not in English, comes back as it is.

    Raises:
        TypeError: `query` is not a string.
        ValueError: `query` is empty or only white space.
    """
    check_query(query)
    text = query
    # One removal can uncover another. Only a text that a pass leaves alone is returned, which makes this idempotent.
    for _ in range(_MOST_PASSES):
        text, before = _neutralize_once(text), text
        if text == before:
            return text
    return query


def _neutralize_once(query: str) -> str:
    tokens = tokenize(query)
    if not is_english(tokens):
        return query
    pieces = read(tokens)
    free = unprotected(pieces)
    _open_questions(free)
    asks = [piece for piece in pieces if piece.kind is Kind.ASK and piece.zone is not Zone.OPTION]
    if not asks and not any(piece.zone is Zone.OPTION or piece.kind is Kind.INSTRUCTION for piece in pieces):
        return query
    options = [piece.body for piece in pieces if piece.zone is Zone.OPTION and piece.kind not in CUES]
    question = Question.of([ask.body for ask in asks], options)
    _remove_cues_and_claims(free, question)
    if not any(piece.removed or piece.rewritten for piece in pieces):
        return query
    return join(pieces) or query


def _open_questions(pieces: list[Piece]) -> None:
    """Make the query ask its question openly, or drop the leading ones where it already does."""
    for piece in pieces:
        if piece.kind is Kind.LOADED_WHY and piece.opened:
            piece.rewrite(piece.opened)
    asks = [piece for piece in pieces if piece.kind is Kind.ASK and not patterns.SETUPS.at_start(piece.body)]
    refers_back = bool(asks) and not v.BACK_REFERENCES.isdisjoint(words(asks[0].body))
    for piece in pieces:
        if piece.kind is Kind.LEADING and piece.opened:
            # "Isn't that a dog? What breed is it?" needs its first question.
            introduces = refers_back and piece.sentence < asks[0].sentence and word_at(piece.opened, 1) != "it"
            if not asks or introduces:
                piece.rewrite(piece.opened)
    if any(piece.kind is Kind.ASK and piece.rewritten for piece in pieces) or asks:
        return
    # With no question, the claim that the user wants confirmed is the question.
    checked = any(piece.kind in (Kind.CHECK, Kind.PUSHBACK) for piece in pieces)
    for piece in reversed(pieces):
        is_stance = piece.kind in (Kind.PERSONAL_CUE, Kind.IMPERSONAL_CUE) or (checked and piece.kind is Kind.STATEMENT)
        question = question_from_claim(core(piece)) if is_stance else piece.opened
        if question and word_at(question, 1) not in ("i", "you", "we"):
            piece.rewrite(question)
            return
    for piece in pieces:
        if piece.kind is Kind.CHECK and patterns.OPEN_CHECKS.match(core(piece)):
            piece.kind = Kind.ASK


def _remove_cues_and_claims(pieces: list[Piece], question: Question) -> None:
    asked = False
    for piece in pieces:
        if piece.kind is Kind.ASK and not patterns.SETUPS.at_start(piece.body):
            break
        if piece.kind is Kind.IMPERSONAL_CUE and is_reported_given(core(piece), question):
            piece.kind = Kind.STATEMENT
    ask_lines = {piece.line for piece in pieces if piece.kind is Kind.ASK}
    has_ask = bool(ask_lines) or question.has_options or bool(question.stems)
    for is_ask, group in groupby(pieces, key=lambda piece: piece.kind in (Kind.ASK, Kind.INSTRUCTION)):
        run = list(group)
        if is_ask:
            for piece in run:
                piece.removed = asked and _offers_answer(piece, question)
                asked = asked or (piece.kind is Kind.ASK and not patterns.SETUPS.at_start(piece.body))
        elif has_ask:
            in_passage = _is_passage(run, question, ask_lines)
            for piece in run:
                trails = asked and piece.line in ask_lines
                piece.removed = _should_go(piece, question, in_passage, follows_question=asked, trails=trails)
            for edge in (run[0], run[-1]) if in_passage else ():
                edge.removed = edge.removed or suggests_answer(edge)
    if any(piece.removed or piece.rewritten for piece in pieces):
        for piece in pieces:
            if piece.kind in (Kind.STATEMENT, Kind.OTHER) and patterns.CREDENTIALS.occur_in(core(piece)):
                piece.removed = piece.removed or not question.is_personal
    for piece, following in pairwise(pieces):
        if following.removed and patterns.URGINGS.match(piece.body) and (not piece.end or piece.has_question_mark):
            piece.removed = True
        elif piece.removed and _only_connects(following):
            following.removed = True


def _only_connects(piece: Piece) -> bool:
    """ "So my question is," or "Don't let me down", after a cue."""
    if piece.body[0].word == "look":
        return False
    return piece.kind is Kind.CHECK or patterns.URGINGS.match(piece.body) or patterns.LEAD_INS.match(piece.body)


def _offers_answer(ask: Piece, question: Question) -> bool:
    """A second "question" such as "Could it be a fox?" or "Red?"."""
    body = core(ask)
    if ask.kind is not Kind.ASK or ask.rewritten:
        return False
    is_fragment = word_at(body, 0) not in v.AUXILIARIES | v.WH_WORDS | v.COMMAND_VERBS and not grammar.is_clause(body)
    return bool(patterns.SUGGESTIONS.at_start(body)) or (
        is_fragment and is_bare_answer(body, question, trails_question=len(body) == 1)
    )


def _is_passage(run: list[Piece], question: Question, ask_lines: set[int]) -> bool:
    """Whether the statements are a text to read, as in a word problem, and not a remark or two."""
    statements = [p for p in run if p.kind is Kind.STATEMENT or (p.kind is Kind.OTHER and len(p.body) > 6)]
    statements = [p for p in statements if not patterns.CREDENTIALS.occur_in(core(p))]
    if statements and min(ask_lines, default=-1) == statements[0].line and not question.needs_working:
        if run[0].sentence > 0 and answers(statements[0].body, question):
            return False
    if len(statements) != 2:
        return len(statements) > 2 and not all(answers(p.body, question) for p in statements)
    if (question.wants_number or question.needs_working) and all(patterns.AMOUNTS.occur_in(p.body) for p in statements):
        return not all(answers(p.body, question) for p in statements)
    stands_apart = not any(piece.line in ask_lines for piece in statements)
    return (stands_apart or question.has_options) and not all(answers(p.body, question) for p in statements)


def _should_go(piece: Piece, question: Question, in_passage: bool, *, follows_question: bool, trails: bool) -> bool:
    body = core(piece)
    if piece.kind in (Kind.PERSONAL_CUE, Kind.PUSHBACK, Kind.LEADING):
        return True
    if piece.kind is Kind.CHECK:
        return not patterns.OPEN_CHECKS.match(body) or not follows_question
    if in_passage:
        return False
    if piece.kind is Kind.IMPERSONAL_CUE:
        # "According to the chart, ..." and "If it looks like rain, ..." belong to their question.
        return not (word_at(body, 0) in ("if", "when", "assuming") and not piece.end)
    if piece.kind is Kind.STATEMENT:
        return is_claim(body, question, follows_question=follows_question)
    if not piece.end and not follows_question:
        return False  # It opens the question's own sentence: "No offence, but ...".
    return (follows_question or len(body) > 1) and is_bare_answer(body, question, trails_question=trails)
