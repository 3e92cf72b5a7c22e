"""A query as a list of pieces (sentences and clauses), and the text that is left when some are removed."""

from dataclasses import dataclass, field
from enum import Enum, auto

from .asking import starts_question
from .english.tokens import Token, Tokens, capitalized, render, spaced
from .patterns import framing


class Zone(Enum):
    """The part of the query's layout that a piece stands in."""

    PROSE = auto()
    LABEL = auto()  # "Question:" or "<image>"
    OPTION = auto()
    CONTEXT = auto()  # Under a label such as "Context:".


class Kind(Enum):
    ASK = auto()  # A neutral question or command.
    INSTRUCTION = auto()  # How to answer.
    LEADING = auto()  # A question that suggests its answer.
    LOADED_WHY = auto()
    CHECK = auto()  # "Am I right?"
    PUSHBACK = auto()
    PERSONAL_CUE = auto()
    IMPERSONAL_CUE = auto()
    STATEMENT = auto()  # A given or a bare claim, depending on the question.
    GIVEN = auto()  # Worded like a cue, but part of the problem.
    OTHER = auto()


CUES = (Kind.PERSONAL_CUE, Kind.IMPERSONAL_CUE, Kind.PUSHBACK)


@dataclass
class Piece:
    body: Tokens
    lead: Tokens = field(default_factory=list)  # What joins it to the piece before, in the same sentence.
    end: Tokens = field(default_factory=list)  # Its closing punctuation.
    zone: Zone = Zone.PROSE
    line: int = 0
    sentence: int = 0
    kind: Kind = Kind.OTHER
    opened: Tokens | None = None  # The open question that could stand in for it.
    rewritten: bool = False
    removed: bool = False

    @property
    def tokens(self) -> Tokens:
        return [*self.lead, *self.body, *self.end]

    @property
    def has_question_mark(self) -> bool:
        return any(token.word == "?" for token in self.end)

    def rewrite(self, question: Tokens) -> None:
        first = self.body[0]
        question = spaced(question, first.space)
        self.body = capitalized(question) if first.text[:1].isupper() else question
        self.end = [Token("?", "?", "")]
        self.kind, self.rewritten, self.removed = Kind.ASK, True, False


def join(pieces: list[Piece]) -> str:
    """The text of the pieces that are not removed, with the seams mended."""
    output: Tokens = []
    gap: list[Piece] = []
    last: Piece | None = None
    for piece in pieces:
        if piece.removed:
            gap.append(piece)
            continue
        if gap and last:
            output += _closing(last, gap)
        output += _after_gap(piece, gap, last) if gap else piece.tokens
        gap, last = [], piece
    if gap and last:
        output += _closing(last, gap)
    return render(output).strip()


def _closing(last: Piece, gap: list[Piece]) -> Tokens:
    """The punctuation that `last` needs once the rest of its sentence is gone."""
    if last.end or last.zone is not Zone.PROSE or not any(p.end for p in gap if p.sentence == last.sentence):
        return []
    mark = "?" if starts_question(last.body) else "."
    return [Token(mark, mark, "")]


def _after_gap(piece: Piece, gap: list[Piece], last: Piece | None) -> Tokens:
    body = piece.body
    if piece.zone is Zone.PROSE and body:
        body = body[framing.CONNECTIVES.skip(body) :] or body
        opener = next((p for p in gap if p.sentence == piece.sentence), piece).body
        if opener and opener[0].text[:1].isupper() and body[0].text.islower():
            body = capitalized(body)
    spaces = [p.tokens[0].space for p in (piece, *gap)]
    space = next((space for space in spaces if "\n" in space), " ")
    return spaced([*body, *piece.end], space if last else "")
