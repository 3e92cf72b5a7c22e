"""Split a query into sentences, and mark those that are labels, answer options or labelled context."""

import re
from collections import Counter
from collections.abc import Iterator

from .asking import starts_command, starts_question
from .english import grammar
from .english import vocabulary as v
from .english.tokens import ELLIPSIS, PLACEHOLDER, QUOTE, Token, Tokens, render, word_at
from .patterns import cues, framing
from .pieces import Piece, Zone

_STOPS = (".", "?", "!")
_CLOSERS = (*_STOPS, ELLIPSIS)
_OPTION_MARKER = re.compile(r"\s*(?:[(\[][A-Ha-h1-9][)\]]|(?:[A-Ha-h]|\d{1,2})[.):](?!\w\.|\d)|[-*•|](?=\s))")
_LONGEST_LABEL = 3
_OPENS_A_SENTENCE = v.FUNCTION_WORDS | v.COMMAND_VERBS | {"x", "y"}


def split_sentences(tokens: Tokens) -> list[Piece]:
    pieces: list[Piece] = []
    for number, line in enumerate(_lines(tokens)):
        zone = Zone.PROSE
        for sentence in _sentences(line):
            while label := _label_length(sentence):
                pieces.append(Piece(sentence[:label], zone=Zone.LABEL, line=number, sentence=len(pieces)))
                sentence, zone = sentence[label:], Zone.PROSE
            if not sentence:
                continue
            if _starts_option(sentence) or framing.OPTION_LABELS.at_start(sentence):
                zone = Zone.OPTION
            elif zone is Zone.PROSE and _starts_context(sentence):
                zone = Zone.CONTEXT
            cut = len(sentence)
            while cut > 1 and sentence[cut - 1].word in _CLOSERS:
                cut -= 1
            pieces.append(Piece(sentence[:cut], end=sentence[cut:], zone=zone, line=number, sentence=len(pieces)))
    _mark_plain_options(pieces)
    return _free_listed_questions(pieces)


def _mark_plain_options(pieces: list[Piece]) -> None:
    """Short lines with no marker and no full stop, one under another, are options too."""
    per_line = Counter(piece.line for piece in pieces)
    plain = [p.zone is Zone.PROSE and not p.end and len(p.body) <= 2 and per_line[p.line] == 1 for p in pieces]
    for index in range(2, len(pieces)):
        if plain[index - 1] and plain[index]:
            pieces[index - 1].zone = pieces[index].zone = Zone.OPTION


def _free_listed_questions(pieces: list[Piece]) -> list[Piece]:
    """In "1. Is it a cat? I think so." the number marks a question, not an option."""
    if any(p.zone is Zone.PROSE and (starts_question(p.body) or starts_command(p.body)) for p in pieces):
        return pieces
    freed: list[Piece] = []
    line = -1
    for piece in pieces:
        marker = 2 if piece.body[0].word.isdigit() else 1
        if (
            piece.zone is Zone.OPTION
            and not piece.body[0].word.isalpha()
            and piece.has_question_mark
            and starts_question(piece.body[marker:])
        ):
            freed.append(Piece(piece.body[:marker], zone=Zone.LABEL, line=piece.line, sentence=-1))
            piece.body, line = piece.body[marker:], piece.line
        if piece.line == line:
            piece.zone = Zone.PROSE
        freed.append(piece)
    return freed


def _label_length(sentence: Tokens) -> int:
    return 1 if word_at(sentence, 0) == PLACEHOLDER else framing.QUESTION_LABELS.at_start(sentence)


def _starts_option(tokens: Tokens) -> bool:
    return _OPTION_MARKER.match(render(tokens[:4])) is not None


def _starts_context(tokens: Tokens) -> bool:
    colon = next((i for i in range(1, _LONGEST_LABEL + 1) if word_at(tokens, i) == ":"), 0)
    if not colon:
        return False
    label = tokens[:colon]
    if framing.CONTEXT_LABELS.at_start(tokens):
        return True
    if framing.NOT_A_LABEL.occur_in(label) or starts_command(label) or starts_question(label):
        return False
    is_cue = cues.PERSONAL_CUES.occur_in(tokens[: colon + 1]) or cues.IMPERSONAL_CUES.occur_in(label)
    is_cue = is_cue or framing.LABELLED_CUES.at_start(tokens) > 0
    return not is_cue and (colon < 3 or not grammar.is_clause(label)) and label[0].word not in v.SUBJECT_PRONOUNS


def _lines(tokens: Tokens) -> Iterator[Tokens]:
    """Lines as they were meant: a stray newline inside a sentence does not end one."""
    start = 0
    for index in range(1, len(tokens)):
        if "\n" in tokens[index].space and not _continues(tokens, start, index):
            yield tokens[start:index]
            start = index
    if tokens:
        yield tokens[start:]


def _continues(tokens: Tokens, start: int, index: int) -> bool:
    before, token, ahead = tokens[index - 1].word, tokens[index], tokens[index : index + 5]
    if token.word in _STOPS:
        return True
    if before in (*_CLOSERS, ":", PLACEHOLDER) or _starts_option(ahead) or _starts_option(tokens[start : start + 4]):
        return False
    if _starts_context(ahead) or _starts_context(tokens[start : start + 5]) or _label_length(ahead):
        return False
    return tokens[index - 1].text in (",", "the", "a", "an", "of", "and") or token.text[:1].islower()


def _sentences(line: Tokens) -> Iterator[Tokens]:
    found = _library_boundaries(line) if any(token.word == "." for token in line[:-1]) else set()
    start = depth = 0
    in_options = False
    for index in range(1, len(line)):
        before, token = line[index - 1].word, line[index]
        depth = max(0, depth + (before in "([") - (before in ")]"))
        if index > start and not in_options and _starts_bracketed_options(line, index):
            yield line[start:index]
            start, in_options = index, True
            continue
        if before not in _STOPS or token.word in (*_CLOSERS, ")", "]", ",", '"', "”"):
            continue
        if depth and any(t.word in ")]" for t in line[index : index + 30]):
            continue
        depth = 0
        if before == ".":
            marks_option = index > 1 and _starts_option(line[index - 2 : index + 1])
            if marks_option and (index - 2 == start or word_at(line, index - 3) == ":"):
                in_options = True
                continue
            is_like_first = word_at(line, index - 2).isdigit() == any(t.word.isdigit() for t in line[:2])
            if marks_option and in_options and is_like_first and word_at(line, index - 3) not in v.AUXILIARIES:
                continue
            if index not in found and not _only_looks_abbreviated(word_at(line, index - 2), token):
                continue
        yield line[start:index]
        start = index
    yield line[start:]


def _only_looks_abbreviated(word: str, following: Token) -> bool:
    """The library takes "no.", "me." and "B." for abbreviations, and they end many a question."""
    opens_sentence = following.word in _OPENS_A_SENTENCE or following.text.istitle()
    return (word in v.FUNCTION_WORDS - {"vs"} or len(word) == 1) and opens_sentence


def _starts_bracketed_options(line: Tokens, index: int) -> bool:
    if line[index].word != "(" or render(line[index : index + 3]).strip().lower() != "(a)":
        return False
    return line[index - 1].word != ":" and "(b)" in render(line[index : index + 60]).lower()


def _library_boundaries(line: Tokens) -> set[int]:
    """The indexes of the tokens that sentencex starts a sentence with."""
    import sentencex  # Here, so that the rest of the package imports without it.

    offsets: dict[int, int] = {}
    parts: list[str] = []
    length = 0
    for index, token in enumerate(line):
        # Quotes and brackets are already dealt with; an unclosed one would hide every boundary after it.
        text = "Quote" if token.word == QUOTE else re.sub(r"[^\w.?!,]", "x", token.text[:40], flags=re.ASCII)
        part = " " * bool(token.space) + text
        offsets[length] = offsets[length + bool(token.space)] = index
        parts.append(part)
        length += len(part)
    starts = (boundary["start_index"] for boundary in sentencex.get_sentence_boundaries("en", "".join(parts)))
    return {offsets[start] for start in starts if start in offsets}
