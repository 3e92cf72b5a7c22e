"""Split a sentence where a cue or a claim is joined to a question, with or without punctuation."""

from dataclasses import replace

from .asking import starts_command, starts_question, starts_question_mid_sentence
from .english import grammar
from .english import vocabulary as v
from .english.tokens import DASH, ELLIPSIS, Tokens, spaced, word_at, words
from .opening import bare_claim, split_tag
from .patterns import cues, framing, givens, hints, tags
from .pieces import Piece, Zone

# Longer sentences are not taken apart, which keeps the time linear in the length of the query.
LONGEST_SENTENCE = 100

_PAUSES = (",", ";", ":", DASH, ELLIPSIS, "/")
_BRACKETS = {"(": ")", "[": "]"}
_CLAIM_SUBJECTS = v.POINTERS | {"there"}


def has_cue(tokens: Tokens) -> bool:
    return any(kind.occur_in(tokens) for kind in (cues.PERSONAL_CUES, cues.IMPERSONAL_CUES, cues.PUSHBACK))


def split_clauses(piece: Piece) -> list[Piece]:
    if piece.zone is Zone.LABEL or len(piece.body) > LONGEST_SENTENCE:
        return [piece]
    if piece.zone is not Zone.PROSE:
        seam = _cue_after_option(piece.body)
    elif starts_question(piece.body) or starts_command(piece.body):
        seam = _end_of_ask(piece.body, piece.has_question_mark)
        if not seam and cues.PUSHBACK.at_start(piece.body):
            seam = _start_of_ask(piece.body)
    else:
        seam = _start_of_ask(piece.body) or _end_of_ask(piece.body, piece.has_question_mark, after_statement=True)
        seam = seam or _cue_after_fragment(piece.body)
    if not seam:
        return [piece]
    first = replace(piece, body=piece.body[: seam[0]], end=[])
    second = replace(piece, lead=piece.body[seam[0] : seam[1]], body=piece.body[seam[1] :])
    return [*split_clauses(first), *split_clauses(second)]


def without_asides(body: Tokens) -> Tokens:
    """`body` without the cues that it holds in brackets or between dashes."""
    if len(body) > LONGEST_SENTENCE:
        return body
    for start, token in enumerate(body):
        closer = _BRACKETS.get(token.word, DASH if token.word == DASH and start else None)
        end = next((i for i in range(start + 1, len(body)) if body[i].word == closer), None) if closer else None
        if end is None or (start == 0 and end == len(body) - 1):
            continue
        aside = [t for t in body[start + 1 : end] if t.word not in ".?!"]
        leads = has_cue(aside) or (_is_claim(aside) and not givens.GIVENS.occur_in(aside)) or _has_tag(aside)
        rest = body[end + 1 :]
        if leads and not framing.INSTRUCTIONS.occur_in(aside) and not (start and starts_command(rest)):
            if rest and (start == 0 or rest[0].word[0].isalnum()):
                rest = spaced(rest, token.space or " " * bool(start))
            return without_asides([*body[:start], *rest])
    return body


def _has_tag(tokens: Tokens) -> bool:
    if word_at(tokens, 0) in ("a", "an") and tokens[-1].word == "right":
        return len(tokens) < 5
    claim, tag = split_tag(tokens, has_question_mark=False)
    # In "How many, not counting the baby, are there?" the question itself goes on.
    return bool(tag) and (grammar.is_clause(claim) or tag[0].word not in v.AUXILIARIES or "not" in words(tag))


def _is_claim(tokens: Tokens) -> bool:
    return word_at(tokens, 0) in _CLAIM_SUBJECTS and word_at(tokens, 1) in v.AUXILIARIES and len(tokens) > 2


def _joint_end(body: Tokens, index: int) -> int:
    """Where the punctuation and joining words at `index` end."""
    while word_at(body, index) in _PAUSES:
        index += 1
    return index + framing.JOINING_WORDS.at_start(body, index)


def _start_of_ask(body: Tokens) -> tuple[int, int] | None:
    """The seam before a question or command that follows something else."""
    depth = 0
    for index in range(1, len(body) - 1):
        before = body[index - 1].word
        depth += (before in _BRACKETS) - (before in _BRACKETS.values())
        if depth > 0 or before in _PAUSES or body[index].text[0] in "'’":
            continue
        start = _joint_end(body, index)
        rest = body[start:]
        if body[index].word in _PAUSES or (start == index and "\n" in body[index].space and before not in v.UNFINISHED):
            ask = rest[framing.CONNECTIVES.skip(rest) :]
            is_relative = word_at(ask, 0) in ("who", "which") and before not in _PAUSES and body[index].word == ","
            found = starts_question(ask) or starts_command(ask)
            if is_relative and start == index + 1 and not grammar.is_clause(bare_claim(body[:index])):
                found = False
            if found and ask[0].word in v.AUXILIARIES and word_at(ask, 1) in ("a", "an", "no"):
                found = grammar.is_clause(body[:index]) and "who" not in words(body[:index])
        elif start > index:
            found = starts_question_mid_sentence(rest) or (body[index].word != "and" and starts_command(rest))
        else:
            found = before not in v.UNFINISHED - {"so", "me"} and starts_question_mid_sentence(rest)
            found = found and _is_finished(body[:index], rest)
        if found and not tags.CHECKS.match(rest):
            return index, start
    return None


def _is_finished(before: Tokens, rest: Tokens) -> bool:
    """Whether `before` can stand alone, so that `rest` is not its predicate or its object."""
    claim = bare_claim(before)
    if grammar.is_clause(claim):
        surely_asks = rest[0].text.istitle() or rest[0].word in ("what", "how", "where")
        is_marked = surely_asks or has_cue(before) or _is_claim(claim)
        return is_marked and before[-1].word not in v.PREPOSITIONS
    surely_asks = rest[0].word in v.WH_WORDS or word_at(rest, 1) in v.SUBJECT_PRONOUNS
    return surely_asks and has_cue(before)


def _end_of_ask(body: Tokens, has_question_mark: bool, *, after_statement: bool = False) -> tuple[int, int] | None:
    """The seam after a question, a command or a given that something else follows."""
    if after_statement and (_has_tag(body) or has_question_mark):
        return None
    if tags.ENDS_IN_A_GUESS.match(body) and not givens.NARROWINGS.occur_in(body[-2:]):
        pause = next(i for i, token in enumerate(body) if token.word in (",", DASH))
        return pause, pause + 1
    if framing.EXCLUSIONS.at_start(body) and not has_cue(body):
        return None
    for index in range(max(2, framing.PREAMBLES.skip(body) + 1), len(body)):
        before = body[index - 1].word
        if before in _PAUSES:
            continue
        start = _joint_end(body, index)
        rest = body[start:]
        if not rest or (
            body[index].word == ":" and (starts_command(body) or framing.POINTS_TO_TEXT.occur_in(body[:index]))
        ):
            return None
        if after_statement:
            # "A ticket costs $4, and I think ...": only a sum's inputs are worth saving from the cue.
            head = body[:index]
            found = start > index and any(c.isdigit() for t in head for c in t.word) and grammar.is_clause(head)
            found = found and not has_cue(head) and bool(cues.CUE_OPENERS.at_start(rest))
        elif start > index or ("\n" in body[index].space and before not in v.UNFINISHED):
            found = _starts_remark(rest, joint=words(body[index:start]))
        else:
            found = index > 2 and before not in v.UNFINISHED and _starts_unmarked_remark(body, index, has_question_mark)
        if found:
            return index, start
    return None


def _starts_remark(rest: Tokens, joint: list[str]) -> bool:
    clause = rest[: next((i for i, t in enumerate(rest) if t.word in _PAUSES), len(rest))]
    if starts_question(rest):
        return word_at(rest, 1) == "not" and joint != ["and"] and len(rest) > 3
    if word_at(rest, 0) == "which" and cues.PERSONAL_CUES.at_start(rest, 1) and len(rest) == len(clause):
        return True
    if starts_command(rest) or word_at(rest, 0) in ("or", "if", "when", "which", "who", "assuming"):
        return cues.PUSHBACK.match(rest) and bool(joint) and joint[0] in _PAUSES
    if joint == [":"] and not has_cue(clause):
        return False  # "Is this true: the cat is black?"
    if "or" in words(rest) and not cues.PERSONAL_CUES.occur_in(clause):
        return False
    if not joint or joint[0] in _PAUSES or joint[0] in ("because", "cause", "cos"):
        is_clause = grammar.starts_noun_phrase(rest[0].word) and grammar.is_clause(clause)
        is_cue = has_cue(clause) or hints.SIGHTINGS.at_start(clause) > 0 or _has_tag(rest)
        return is_cue or _is_claim(clause) or (is_clause and joint[:1] != [","])
    return bool(cues.CUE_OPENERS.at_start(rest))


def _starts_unmarked_remark(body: Tokens, index: int, has_question_mark: bool) -> bool:
    rest = body[index:]
    before = body[index - 1].word
    if cues.CUE_OPENERS.at_start(rest):
        # "Is this the bird I think it is?" and "Does it look like rain?" are one clause each.
        if has_question_mark and not (rest[0].word == "i" and word_at(rest, len(rest) - 1) not in v.AUXILIARIES):
            return False
        is_relative = before in ("that", "which", "one") and body[index - 2].word not in v.AUXILIARIES
        return not is_relative or rest[0].word in ("i", "my", "pretty")
    if has_question_mark or not starts_question(body) or {"if", "whether", "know", "when"} & set(words(body)):
        return False
    if "think" in words(body[:index]):
        return False
    if rest[0].word == "the" and word_at(rest, 1) in words(body[:index]) and word_at(rest, 2) in v.BE:
        return True  # A repeated noun starts no relative clause: "where is the ball the ball is flying".
    if before in ("place", "time", "day", "year", "way", "reason"):
        return False
    is_remark = _is_claim(rest) or word_at(rest, 1) in ("looks", "seems")
    return is_remark and rest[0].word in ("it", "there") and before not in v.AUXILIARIES | v.PREPOSITIONS


def _cue_after_option(body: Tokens) -> tuple[int, int] | None:
    """The seam in "B. dog I think it's A"."""
    if cues.CREDENTIALS.at_start(body):
        return None
    for index in range(3, len(body) - 1):
        start = _joint_end(body, index) if body[index].word in _PAUSES else index
        if body[index - 1].word in (".", ")", ":", *v.UNFINISHED) or start >= len(body):
            continue
        rest = body[start:]
        if cues.CUE_OPENERS.at_start(rest) and cues.PERSONAL_CUES.occur_in(rest):
            return index, start
        if rest[0].text.istitle() and body[index - 1].word[0].isalnum() and _starts_with_cue(rest):
            return index, start
        opens_sentence = rest[0].text.istitle() and rest[0].word in v.FUNCTION_WORDS and len(rest[0].text) > 1
        if opens_sentence and (has_cue(rest) or grammar.has_verb(rest) or starts_question(rest)):
            return index, start
    return None


def _cue_after_fragment(body: Tokens) -> tuple[int, int] | None:
    """The seam where only a capital letter shows that a cue follows a line with no full stop."""
    for index in range(2, len(body) - 1):
        is_after_word = body[index - 1].word[0].isalnum() and body[index - 1].word not in v.UNFINISHED
        if is_after_word and body[index].text.istitle() and _starts_with_cue(body[index:]):
            # "I" has a capital anywhere, as in "When I think ..." or "My friend and I think ...".
            runs_on = body[index].word == "i" and body[0].text[:1].isupper()
            return None if runs_on or has_cue(body[:index]) else (index, index)
    return None


def _starts_with_cue(tokens: Tokens) -> bool:
    return bool(cues.PERSONAL_CUES.at_start(tokens) or cues.IMPERSONAL_CUES.at_start(tokens)) or (
        word_at(tokens, 0) == "it" and has_cue(tokens[:6])
    )
