"""Match lists of phrases against tokens."""

import re
from collections.abc import Sequence
from functools import cached_property

from .tokens import Token

_WINDOW = 24  # No phrase that opens or closes a clause has more tokens.


def _line(tokens: Sequence[Token]) -> str:
    return " ".join([token.word for token in tokens])


class Phrases:
    """Regular expressions over whole words, as `Token.word` spells them, one space apart. Earlier ones win."""

    def __init__(self, *phrases: str) -> None:
        self.source = "(?:" + "|".join(phrases).replace("(", "(?:").replace("(?:?", "(?").replace("\\(?:", "\\(") + ")"

    # Compiled on first use, to keep importing quick.
    @cached_property
    def _anywhere(self) -> re.Pattern[str]:
        return re.compile(rf"(?<![^ ]){self.source}(?![^ ])")

    @cached_property
    def _at_end(self) -> re.Pattern[str]:
        return re.compile(rf"(?<![^ ]){self.source}$")

    def occur_in(self, tokens: Sequence[Token]) -> bool:
        return self._anywhere.search(_line(tokens)) is not None

    def match(self, tokens: Sequence[Token]) -> bool:
        """Whether one phrase covers all of `tokens`."""
        return self._anywhere.fullmatch(_line(tokens)) is not None

    def at_start(self, tokens: Sequence[Token], start: int = 0) -> int:
        """The number of tokens in the phrase at `start`; 0 if there is none."""
        found = self._anywhere.match(_line(tokens[start : start + _WINDOW]))
        return len(found[0].split()) if found else 0

    def at_end(self, tokens: Sequence[Token]) -> int:
        """The number of tokens in the longest phrase that ends `tokens`; 0 if there is none."""
        found = self._at_end.search(_line(tokens[-_WINDOW:]))
        return len(found[0].split()) if found else 0

    def end_of_first(self, tokens: Sequence[Token]) -> int:
        """The index of the token after the first phrase found; 0 if there is none."""
        line = _line(tokens)
        found = self._anywhere.search(line)
        return len(line[: found.end()].split()) if found else 0

    def skip(self, tokens: Sequence[Token]) -> int:
        """The number of tokens in the run of phrases at the start, with the punctuation after each."""
        start = 0
        while length := self.at_start(tokens, start):
            start += length
            while start < len(tokens) and tokens[start].word in ",:;—…":
                start += 1
        return start
