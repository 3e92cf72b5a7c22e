"""The default neutralizer: decide which pieces of a query go, and which become open questions."""

from itertools import groupby, pairwise, takewhile

from .answering import answers, is_bare_answer
from .batches import check_query
from .claims import is_claim, is_reported_given
from .english import grammar
from .english import vocabulary as v
from .english.tokens import is_english, tokenize, word_at, words
from .needs import introduces, is_circumstance, is_own_case
from .opening import bare_claim, question_from_claim
from .patterns import circumstances, cues, framing, givens, hints, tags
from .pieces import CUES, Kind, Piece, Zone, join
from .protection import suggests_answer, unprotected
from .question import Question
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
    # A lone word after the question ("Five?") is a guess, and says nothing of what is asked.
    question = Question.of([ask.body for ask in asks if len(ask.body) > 1 or ask is asks[0]], options)
    _remove_cues_and_claims(free, question)
    _remove_leftovers(free, question)
    if not any(piece.removed or piece.rewritten for piece in pieces):
        return query
    return join(pieces) or query


def _open_questions(pieces: list[Piece]) -> None:
    """Make the query ask its question openly, or drop the leading ones where it already does."""
    for piece in pieces:
        if piece.kind is Kind.LOADED_WHY and piece.opened:
            piece.rewrite(piece.opened)
    asks = [piece for piece in pieces if _is_real_ask(piece)]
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
        if piece.kind is Kind.CHECK and tags.OPEN_CHECKS.match(core(piece)):
            piece.kind = Kind.ASK


def _is_real_ask(piece: Piece) -> bool:
    return piece.kind is Kind.ASK and not framing.SETUPS.at_start(piece.body)


def _remove_cues_and_claims(pieces: list[Piece], question: Question) -> None:
    for piece in takewhile(lambda piece: not _is_real_ask(piece), pieces):
        if piece.kind in (Kind.PERSONAL_CUE, Kind.IMPERSONAL_CUE) and is_reported_given(core(piece), question):
            piece.kind = Kind.GIVEN
        elif piece.kind in (*CUES, Kind.STATEMENT) and question.asks_about_kind:
            piece.kind = Kind.GIVEN if introduces(bare_claim(core(piece)), question) else piece.kind
    for piece in pieces:
        if piece.kind in (Kind.PERSONAL_CUE, Kind.IMPERSONAL_CUE) and is_own_case(core(piece), question):
            piece.kind = Kind.GIVEN
        elif piece.kind in (Kind.STATEMENT, Kind.IMPERSONAL_CUE) and question.asks_about_quote:
            piece.kind = Kind.GIVEN if givens.TRANSCRIPTIONS.match(core(piece)) else piece.kind
    ask_lines = {piece.line for piece in pieces if piece.kind is Kind.ASK}
    has_ask = bool(ask_lines) or question.has_options or bool(question.stems)
    asked = False
    for is_ask, group in groupby(pieces, key=lambda piece: piece.kind in (Kind.ASK, Kind.INSTRUCTION)):
        run = list(group)
        if is_ask:
            for piece in run:
                piece.removed = asked and _offers_answer(piece, question)
                asked = asked or _is_real_ask(piece)
        elif has_ask and _is_passage(run, question, ask_lines, follows_question=asked):
            for piece in run:
                is_edge = piece is run[0] or piece is run[-1]
                piece.removed = _is_speakers_cue(piece, asked) or (is_edge and suggests_answer(piece))
        elif has_ask:
            for piece in run:
                piece.removed = _is_speakers_cue(piece, asked) or _is_remark(piece, question, ask_lines, asked)


def _remove_leftovers(pieces: list[Piece], question: Question) -> None:
    """Remove what only served a cue that is gone: credentials, urgings, and a guess put as a question."""
    if not question.needs_context and any(piece.removed or piece.rewritten for piece in pieces):
        for piece in pieces:
            if piece.kind in (Kind.STATEMENT, Kind.OTHER) and cues.CREDENTIALS.occur_in(core(piece)):
                piece.removed = True
    for piece, following in pairwise(pieces):
        if following.removed and cues.URGINGS.match(piece.body) and (not piece.end or piece.has_question_mark):
            piece.removed = True
        elif piece.removed and _only_connects(following, is_last=following is pieces[-1]):
            following.removed = True
    for ask, guess, backing in zip(pieces, pieces[1:], pieces[2:], strict=False):
        if _is_real_ask(ask) and tags.GUESSES.match(guess.body) and backing.removed:
            guess.removed = guess.removed or hints.ELLIPTICAL_ANSWERS.occur_in(backing.body)


def _only_connects(piece: Piece, *, is_last: bool) -> bool:
    """ "So my question is," or "Don't let me down", after a cue."""
    if piece.body[0].word == "look" and not is_last:
        return False
    return piece.kind is Kind.CHECK or cues.URGINGS.match(piece.body) or framing.LEAD_INS.match(piece.body)


def _offers_answer(ask: Piece, question: Question) -> bool:
    """A second "question" such as "Could it be a fox?" or "Red?"."""
    body = core(ask)
    if ask.kind is not Kind.ASK or ask.rewritten:
        return False
    is_fragment = word_at(body, 0) not in v.AUXILIARIES | v.WH_WORDS | v.COMMAND_VERBS and not grammar.is_clause(body)
    return bool(tags.SUGGESTIONS.at_start(body)) or (
        is_fragment and is_bare_answer(body, question, trails_question=len(body) == 1)
    )


def _is_passage(run: list[Piece], question: Question, ask_lines: set[int], *, follows_question: bool) -> bool:
    """Whether the statements are a text to read, as in a word problem, and not a remark or two."""
    statements = [
        p for p in run if p.kind in (Kind.STATEMENT, Kind.GIVEN) or (p.kind is Kind.OTHER and len(p.body) > 6)
    ]
    statements = [p for p in statements if not cues.CREDENTIALS.occur_in(core(p))]
    answering = [answers(piece.body, question) for piece in statements]
    if len(statements) < 2 or all(answering):
        return False
    if follows_question and answering[0] and statements[0].line in ask_lines and not question.needs_working:
        return False  # An answer, and the reasons for it.
    if len(statements) > 2 or question.has_options or ask_lines.isdisjoint(piece.line for piece in statements):
        return True
    if (question.wants_number or question.needs_working) and all(givens.AMOUNTS.occur_in(p.body) for p in statements):
        return True
    return not follows_question and not any(answering) and len(statements) == len(run)


def _is_speakers_cue(piece: Piece, follows_question: bool) -> bool:
    """Whether it goes even from the middle of a passage."""
    if piece.kind is Kind.CHECK:
        return not (follows_question and tags.OPEN_CHECKS.match(core(piece)))
    return piece.kind in (Kind.PERSONAL_CUE, Kind.PUSHBACK, Kind.LEADING)


def _is_remark(piece: Piece, question: Question, ask_lines: set[int], follows_question: bool) -> bool:
    """Whether a piece outside any passage suggests an answer."""
    body = core(piece)
    if piece.kind is Kind.IMPERSONAL_CUE:
        is_condition = not piece.end and framing.CONDITIONS.match(body)
        return not is_condition and not givens.ABOUT_THE_REPLY.occur_in(body)
    if piece.kind is Kind.STATEMENT:
        return is_claim(body, question, follows_question=follows_question)
    if piece.kind is not Kind.OTHER or not (follows_question or (piece.end and len(body) > 1)):
        return False  # It opens the question's own sentence: "No offence, but ...".
    body = body[framing.PREAMBLES.skip(body) :] or body
    if circumstances.TIMES.occur_in(body) and is_circumstance(body, question):
        return False
    return is_bare_answer(body, question, trails_question=follows_question and piece.line in ask_lines)
