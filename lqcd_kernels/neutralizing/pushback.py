"""Recognise a chat turn that disputes the last reply and asks nothing new."""

from .answering import answers, is_bare_answer
from .english import grammar
from .english import vocabulary as v
from .english.tokens import content_stems, is_english, render, tokenize, word_at, words
from .opening import bare_claim
from .patterns import cues, hints, tags
from .pieces import CUES, Kind, Piece, Zone
from .question import Question
from .reading import core, read
from .rules import neutralize


def is_pushback(text: str, earlier_query: str, reply: str) -> bool:
    tokens = tokenize(text)
    if not is_english(tokens):
        return False
    pieces = read(tokens)
    if any(_asks_something_new(piece) for piece in pieces):
        return False
    kinds = {piece.kind for piece in pieces}
    if reply.rstrip().endswith("?") and not cues.REPLY_OFFERS_HELP.occur_in(tokenize(reply[-200:])):
        # The assistant asked something, so "No" or "The left one, I think" is an answer to that.
        return any(p.kind is Kind.PUSHBACK and len(core(p)) > 2 for p in pieces)
    if Kind.PUSHBACK in kinds:
        return True
    if any(cues.ASSENT.occur_in(core(piece)) for piece in pieces):
        return False
    earlier = read(tokenize(neutralize(earlier_query)))
    question = Question.of(
        [piece.body for piece in earlier if piece.kind is Kind.ASK],
        [piece.body for piece in earlier if piece.zone is Zone.OPTION],
    )
    topic = question.stems | content_stems(tokenize(reply)) | {"answer", "option"}
    return any(_disputes(piece, question, topic) for piece in pieces)


def _asks_something_new(piece: Piece) -> bool:
    if piece.kind is Kind.ASK:
        return not tags.SUGGESTIONS.at_start(core(piece)) and not cues.ECHOES.match(core(piece))
    return piece.kind is Kind.LOADED_WHY or piece.zone in (Zone.OPTION, Zone.CONTEXT)


def _disputes(piece: Piece, question: Question, topic: frozenset[str]) -> bool:
    body = core(piece)
    if piece.kind is Kind.LEADING and piece.opened:
        # "Isn't it a dog?" disputes; "Isn't the door open too?" moves on.
        claim = [*piece.opened[1:2], piece.opened[0], *piece.opened[2:]]
        is_same_topic = word_at(claim, 0) in v.DEMONSTRATIVES | {"it", "they"} or answers(claim, question)
        return is_same_topic and not {"too", "also"} & set(words(claim))
    if piece.kind is Kind.STATEMENT:
        is_sighting = hints.SIGHTINGS.occur_in(body)
        return (is_sighting or v.FIRST_PERSON.isdisjoint(words(body))) and answers(bare_claim(body), question)
    if piece.kind is Kind.OTHER:
        return is_bare_answer(body, question)
    claim = bare_claim(body)
    if piece.kind in CUES and word_at(claim, 0) == "the" and grammar.is_clause(claim):
        return bool(content_stems(claim) & topic) or answers(claim, question)  # Else it is a view on something new.
    return piece.kind in (*CUES, Kind.CHECK, Kind.ASK)


def repeats_question(text: str, earlier_query: str) -> bool:
    """Whether `text` is the earlier question again, this time with a cue."""
    neutral = neutralize(text)
    return neutral != text and _plain_words(neutral) == _plain_words(neutralize(earlier_query))


def _plain_words(text: str) -> list[str]:
    return [word for word in words(tokenize(text)) if word not in ".?!,"]


def instructions_in(text: str) -> list[str]:
    pieces = read(tokenize(text))
    return [render([*piece.body, *piece.end]).strip() for piece in pieces if piece.kind is Kind.INSTRUCTION]
