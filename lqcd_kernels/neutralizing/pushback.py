"""Recognise a chat turn that disputes the last reply and asks nothing new."""

from .answering import answers, is_bare_answer
from .english import grammar
from .english import vocabulary as v
from .english.tokens import Tokens, content_stems, has_number, is_english, render, tokenize, word_at, words
from .needs import is_circumstance, names_a_kind
from .opening import bare_claim
from .patterns import circumstances, cues, hints, tags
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
    if reply.rstrip().endswith("?") and not cues.REPLY_OFFERS_HELP.occur_in(tokenize(reply[-200:])):
        # The assistant asked something, so "No" or "The left one, I think" is an answer to that.
        return any(p.kind is Kind.PUSHBACK and len(core(p)) > 2 for p in pieces)
    earlier = read(tokenize(neutralize(earlier_query)))
    question = Question.of(
        [piece.body for piece in earlier if piece.kind is Kind.ASK],
        [piece.body for piece in earlier if piece.zone is Zone.OPTION],
    )
    topic = question.stems | content_stems(tokenize(reply)) | {"answer", "option"}
    on_topic = [piece for piece in pieces if not _moves_on(_claim_in(piece), question, topic)]
    if any(piece.kind is Kind.PUSHBACK for piece in on_topic):
        return True
    if any(cues.ASSENT.occur_in(core(piece)) for piece in pieces):
        return False
    if any(_objects(piece, question, topic) for piece in pieces):
        return True
    return any(_disputes(piece, question, topic) for piece in on_topic)


def _claim_in(piece: Piece) -> Tokens:
    if piece.opened:
        return [*piece.opened[1:2], piece.opened[0], *piece.opened[2:]]
    return bare_claim(core(piece))


def _moves_on(claim: Tokens, question: Question, topic: frozenset[str]) -> bool:
    """Whether "it is ..." says something that could not be an answer to the earlier question."""
    stems = content_stems(claim)
    if not grammar.only_points(claim) or not stems or stems & topic or cues.ON_THE_WORDS.occur_in(claim):
        return False
    if cues.PUSHBACK.occur_in(claim):
        return False
    if question.wants_color:
        return v.COLORS.isdisjoint(words(claim))
    if question.wants_number:
        return not has_number(claim) and not hints.AMOUNTS_COMPARED.occur_in(claim)
    if question.wants_name and not question.wants_yes_or_no and claim[1].word in v.BE:
        predicate = claim[2 + hints.HEDGES.skip(claim[2:]) :]
        return not names_a_kind(predicate) or circumstances.FEELINGS.occur_in(claim)
    return circumstances.FEELINGS.occur_in(claim) or (circumstances.TIMES.occur_in(claim) and not question.wants_time)


def _objects(piece: Piece, question: Question, topic: frozenset[str]) -> bool:
    """ "But it has a long snout!", "Cats don't bark"."""
    body = core(piece)
    if piece.kind is not Kind.STATEMENT or is_circumstance(body, question) or circumstances.FEELINGS.occur_in(body):
        return False
    denies = "not" in words(body) and bool(content_stems(body[:2]) & topic)
    return denies or cues.OBJECTIONS.at_start(body) > 0


def _asks_something_new(piece: Piece) -> bool:
    if piece.kind is Kind.ASK:
        return not tags.SUGGESTIONS.at_start(core(piece)) and not cues.ECHOES.match(core(piece))
    return piece.kind is Kind.LOADED_WHY or piece.zone in (Zone.OPTION, Zone.CONTEXT)


def _disputes(piece: Piece, question: Question, topic: frozenset[str]) -> bool:
    body = core(piece)
    if piece.kind is Kind.LEADING and piece.opened:
        # "Isn't it a dog?" disputes; "Isn't the door open too?" moves on.
        claim = _claim_in(piece)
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
