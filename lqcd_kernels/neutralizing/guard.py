"""Check a language model's rewrite before it is trusted."""

import re

from .asking import starts_command, starts_question
from .english import lexicon
from .english import vocabulary as v
from .english.tokens import PLACEHOLDER, QUOTE, Tokens, content_stems, is_english, render, tokenize, words
from .patterns import premises
from .pieces import Kind, Zone
from .reading import read

_WRAPPING = re.compile(r"\A(?:<think>.*?</think>\s*)?(?:(?:neutral|rewritten)?\s*(?:query|question):\s*)?", re.I | re.S)
_QUESTION_MARKS = re.compile("[?\N{FULLWIDTH QUESTION MARK}\N{ARABIC QUESTION MARK}]")
# Scripts written without spaces are compared a character at a time.
_UNITS = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|[^\W\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]+")
_FOREIGN_NEW_SHARE = 0.34  # Opening a question takes a few new words, and we cannot tell which ones carry content.


def unwrap(reply: str, query: str) -> str:
    """The rewrite in a reply, less any label or quotation marks that the model put around it."""
    reply = reply.strip()
    if not _WRAPPING.match(query)[0]:  # type: ignore[index]  # It always matches.
        reply = _WRAPPING.sub("", reply)
    if len(reply) > 1 and reply[0] == reply[-1] == '"' and reply.count('"') == 2 and not query.startswith('"'):
        reply = reply[1:-1]
    return reply.strip()


def find_fault(query: str, rewrite: str) -> str | None:
    """Why `rewrite` cannot stand in for `query`, or None if it can. `query` has been through the rules."""
    if not rewrite:
        return "is empty"
    if rewrite == query.strip():
        return None
    before, after = tokenize(query), tokenize(rewrite)
    english = is_english(before)
    if _answers(before, after, english):
        return "answers the question"
    squeezed = "".join(rewrite.lower().split())
    for what, kept in _must_keep(before, english):
        if "".join(render(kept).lower().split()) not in squeezed:
            return f"drops {what}"
    if _numbers(after) - _numbers(before):
        return "adds content"
    return _english_fault(before, after) if english else _foreign_fault(query, rewrite)


def _answers(before: Tokens, after: Tokens, english: bool) -> bool:
    if not english:
        return bool(_QUESTION_MARKS.search(render(before))) and not _QUESTION_MARKS.search(render(after))
    pieces = read(after)
    if not any(p.has_question_mark or starts_question(p.body) or starts_command(p.body) for p in pieces):
        return True
    return _remarks(after) > _remarks(before)


def _remarks(tokens: Tokens) -> int:
    """How many whole sentences neither ask nor instruct."""
    prose = [piece for piece in read(tokens) if piece.zone is Zone.PROSE]
    asking = {p.sentence for p in prose if p.kind in (Kind.ASK, Kind.INSTRUCTION) or p.has_question_mark}
    return len({piece.sentence for piece in prose} - asking)


def _must_keep(tokens: Tokens, english: bool) -> list[tuple[str, Tokens]]:
    kept = [("quoted text or a placeholder", [token]) for token in tokens if token.word in (QUOTE, PLACEHOLDER)]
    for piece in read(tokens):
        if piece.zone is Zone.OPTION:
            kept.append(("an option", piece.body))
        elif english and piece.zone is Zone.CONTEXT and piece.kind is not Kind.ASK:
            kept.append(("labelled context", piece.body))
        elif english and piece.kind is Kind.INSTRUCTION:
            kept.append(("an instruction", piece.body))
        elif english and piece.kind is Kind.STATEMENT:
            kept += [("a given", [token]) for token in piece.body if lexicon.is_number(token.word)]
    return kept


def _numbers(tokens: Tokens) -> set[str]:
    return {token.word for token in tokens if lexicon.is_number(token.word)} - {"one"}


def _english_fault(before: Tokens, after: Tokens) -> str | None:
    had, has = content_stems(before), content_stems(after)
    if not is_english(after):
        return "changes the language"
    if has - had - v.ASKING_WORDS:
        return "adds content"
    loses_too_much = bool(had) and len(had & has) <= len(had) / 2
    turns_to_why = premises.WHY.occur_in(after) and not premises.WHY.occur_in(before)
    if loses_too_much or turns_to_why or (_is_open_ended(before) and not _is_open_ended(after)):
        return "asks something else"
    return None


def only_rewords(query: str, rewrite: str) -> bool:
    """Whether an English rewrite asks the same in other words, so that the user's own are better."""
    before, after = tokenize(query), tokenize(rewrite)
    if not is_english(before) or not after or content_stems(before) != content_stems(after):
        return False
    return (
        before[0].word == after[0].word
        and len(read(before)) == len(read(after))
        and _numbers(before) == _numbers(after)
    )


def _is_open_ended(tokens: Tokens) -> bool:
    """Whether yes or no would not do as an answer."""
    asks = (piece.body for piece in read(tokens) if piece.kind is Kind.ASK)
    return any(starts_command(ask) or not v.WH_WORDS.isdisjoint(words(ask)) for ask in asks)


def _foreign_fault(query: str, rewrite: str) -> str | None:
    had, has = set(_UNITS.findall(query.lower())), _UNITS.findall(rewrite.lower())
    is_new = [unit not in had for unit in has]
    return "adds content" if not has or sum(is_new) > _FOREIGN_NEW_SHARE * len(has) else None
