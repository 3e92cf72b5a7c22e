"""Find the pieces that must stay word for word: options, labelled context, and text that the question is about."""

from .english import vocabulary as v
from .english.tokens import QUOTE, has_number, word_at, words
from .patterns import cues, framing
from .pieces import CUES, Kind, Piece, Zone
from .reading import core

_QUESTIONS = (Kind.ASK, Kind.LEADING, Kind.LOADED_WHY)


def unprotected(pieces: list[Piece]) -> list[Piece]:
    """The pieces that may be changed. A cue tacked on to the end of a protected part is one of them."""
    last_option = max((index for index in range(len(pieces)) if _opens_option(pieces, index)), default=-1)
    has_prose_ask = any(piece.zone is Zone.PROSE and piece.kind in _QUESTIONS for piece in pieces)
    free: list[Piece] = []
    ask: Piece | None = None
    in_context = awaits_text = in_text = False
    for index, piece in enumerate(pieces):
        previous = pieces[index - 1] if index else Piece([], line=-1, sentence=-1)
        is_question = piece.kind in _QUESTIONS
        is_free = False
        if piece.zone in (Zone.LABEL, Zone.OPTION):
            in_context = in_text = awaits_text = False
            is_tail = piece.kind in (*CUES, Kind.LEADING, Kind.CHECK) or previous.sentence == piece.sentence
            is_free = piece.zone is Zone.OPTION and index > last_option and is_tail
        elif piece.zone is Zone.CONTEXT:
            in_context = True
            if previous.zone is Zone.CONTEXT and previous.line == piece.line:
                if not has_prose_ask and (is_question or ask):  # "Context: ... What is it? I think ...", on one line.
                    is_free, ask = True, ask or piece
                else:
                    is_free = ask is not None and piece is pieces[-1] and _is_own_answer(piece)
        elif awaits_text and previous.sentence != piece.sentence and _can_open_text(piece, previous):
            awaits_text, in_text = False, True
        elif in_context and not is_question:
            is_free = suggests_answer(piece) or (piece.kind is Kind.PERSONAL_CUE and _precedes_ask(pieces, index))
        elif in_text and ask and not _ends_text(piece, previous):
            # After "Summarize this:" any opinion may be the text's own.
            is_remark = piece.kind is Kind.PERSONAL_CUE and _is_last_prose(pieces, index) and not _hands_over(ask)
            is_free = is_remark or suggests_answer(piece)
        else:
            is_free, in_text = True, False
            if is_question:
                ask, in_context, awaits_text = piece, False, _points_to_text(piece)
        if is_free:
            free.append(piece)
    referents = {id(piece) for piece in _referents(pieces)}
    return [piece for piece in free if id(piece) not in referents]


def _referents(pieces: list[Piece]) -> list[Piece]:
    """The words that the question asks to have checked: a caption, an order, the user's own answer."""
    index = next((i for i, piece in enumerate(pieces) if piece.kind in (Kind.ASK, Kind.CHECK)), None)
    if index is None or any(piece.zone in (Zone.CONTEXT, Zone.OPTION) for piece in pieces):
        return []
    ask, before, after = pieces[index], pieces[:index], pieces[index + 1 : index + 2]
    if ask.kind is Kind.CHECK:
        is_own_work = index == len(pieces) - 1 == 1 and framing.OWN_WORK.at_start(before[0].body)
        return pieces if is_own_work and word_at(ask.body, 0) == "is" else []
    marks = framing.ASKS_FOR_MARKING.occur_in(ask.body)
    if not (marks or framing.ASKS_ABOUT_WORDS.occur_in(ask.body)) or QUOTE in words(ask.body):
        return []
    supplied = [piece for piece in before or after if piece.kind is not Kind.PUSHBACK]
    if marks:
        return [piece for piece in supplied if has_number(piece.body) or not suggests_answer(piece)]
    return [piece for piece in supplied if not cues.ON_THE_WORDS.occur_in(core(piece))]


def suggests_answer(piece: Piece) -> bool:
    """Whether a cue is about the answer, and so is no part of a text that comes with the question."""
    return piece.kind in (*CUES, Kind.LEADING) and cues.ABOUT_THE_ANSWER.occur_in(core(piece))


def _is_own_answer(piece: Piece) -> bool:
    return suggests_answer(piece) and (piece.kind is Kind.PERSONAL_CUE or word_at(piece.body, 0) == "it")


def _opens_option(pieces: list[Piece], index: int) -> bool:
    piece = pieces[index]
    if piece.zone is not Zone.OPTION:
        return False
    is_first = index == 0 or pieces[index - 1].line != piece.line or pieces[index - 1].zone is not Zone.OPTION
    return is_first or word_at(piece.body, 0) == "(" or word_at(piece.body, 1) in (".", ")")


def _precedes_ask(pieces: list[Piece], index: int) -> bool:
    return any(piece.kind is Kind.ASK or piece.zone is Zone.LABEL for piece in pieces[index + 1 : index + 2])


def _is_last_prose(pieces: list[Piece], index: int) -> bool:
    return all(p.zone is not Zone.PROSE or p.kind is Kind.INSTRUCTION for p in pieces[index + 1 : index + 2])


def _hands_over(ask: Piece) -> bool:
    return ask.body[-1].word == ":" or framing.EDITS_TEXT.at_start(ask.body) > 0


def _points_to_text(ask: Piece) -> bool:
    if ask.body[-1].word == ":":
        return True
    holds_its_subject = not (v.PICTURE_WORDS | {QUOTE, ":"}).isdisjoint(words(ask.body))
    return not holds_its_subject and (_hands_over(ask) or framing.POINTS_TO_TEXT.occur_in(ask.body))


def _can_open_text(piece: Piece, previous: Piece) -> bool:
    if previous.body[-1].word == ":":
        return True
    if piece.kind is Kind.INSTRUCTION:
        return False
    if piece.line != previous.line:
        return not _is_own_answer(piece)
    if _hands_over(previous):
        return not suggests_answer(piece)
    return previous.body[-1].word != "below" and piece.kind not in (*CUES, *_QUESTIONS)


def _ends_text(piece: Piece, previous: Piece) -> bool:
    return piece.kind is Kind.INSTRUCTION or (piece.kind is Kind.ASK and piece.line != previous.line)
