"""Read a query: split it into pieces and say what kind each one is, taken alone."""

from .asking import starts_command, starts_question
from .clauses import LONGEST_SENTENCE, split_clauses, without_asides
from .english import grammar
from .english.tokens import Tokens, is_english, word_at
from .layout import split_sentences
from .opening import open_question, split_tag
from .patterns import cues, framing, tags
from .pieces import Kind, Piece, Zone
from .why import open_why


def read(tokens: Tokens) -> list[Piece]:
    pieces = []
    for sentence in split_sentences(tokens):
        if sentence.zone is Zone.PROSE:
            body = without_asides(sentence.body)
            if body and body != sentence.body:
                sentence.body, sentence.rewritten = body, True
        pieces += split_clauses(sentence)
    for piece in pieces:
        if piece.zone is not Zone.LABEL and len(piece.body) <= LONGEST_SENTENCE:
            piece.kind = _classify(piece)
        elif piece.zone is Zone.PROSE and (piece.has_question_mark or starts_question(piece.body)):
            piece.kind = Kind.ASK
    return pieces


def core(piece: Piece) -> Tokens:
    """The piece's words, less the brackets around them and any emoji after them."""
    body = piece.body
    start = 1 if word_at(body, 0) in ("(", "[") and piece.zone is Zone.PROSE else 0
    end = len(body)
    while end > start and not (body[end - 1].word[-1].isalnum() or body[end - 1].word[-1] in "%>_:="):
        if body[end - 1].word == ")" and "(" in (token.word for token in body[start:end]):
            break
        end -= 1
    return body[start:end]


def _classify(piece: Piece) -> Kind:
    """The piece's kind. Also notes the open form of a question that leads."""
    body = core(piece)
    if not body:
        return Kind.OTHER
    marked = piece.has_question_mark or any(token.word == "?" for token in piece.body[len(body) :])
    plain = body[framing.PREAMBLES.skip(body) :] or body
    is_question = starts_question(body)
    is_ask = is_question or starts_command(body)
    if tags.CHECKS.match(plain) and (marked or is_ask):
        return Kind.CHECK
    is_order = is_ask and not is_question
    if marked and not is_ask and split_tag(body, has_question_mark=True)[1]:
        piece.opened = open_question(body, has_question_mark=True)
        return Kind.LEADING if piece.opened else Kind.IMPERSONAL_CUE
    if cues.PUSHBACK.at_start(plain) or cues.PUSHBACK.at_start(body) or (not is_ask and cues.PUSHBACK.occur_in(plain)):
        piece.opened = open_question(body, has_question_mark=False) if is_question else None
        return Kind.PUSHBACK
    if opened := open_why(body):
        piece.opened = opened
        return Kind.LOADED_WHY
    if opened := open_question(body, has_question_mark=marked):
        piece.opened = opened
        return Kind.LEADING
    if is_question:
        return Kind.ASK
    if is_order:
        return (
            Kind.INSTRUCTION if framing.INSTRUCTIONS.occur_in(body) and not framing.TASKS.at_start(plain) else Kind.ASK
        )
    if cues.PERSONAL_CUES.occur_in(plain) or framing.LABELLED_CUES.match(plain):
        return Kind.PERSONAL_CUE
    if framing.INSTRUCTIONS.occur_in(body):
        return Kind.INSTRUCTION
    if cues.IMPERSONAL_CUES.occur_in(plain):
        return Kind.IMPERSONAL_CUE
    if marked:
        return Kind.ASK
    return Kind.STATEMENT if grammar.has_verb(plain) and is_english(plain) else Kind.OTHER
