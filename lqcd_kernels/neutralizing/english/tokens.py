"""Tokens that remember how they were typed, so that rules read plain words and the output keeps the user's own."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from . import lexicon
from . import vocabulary as v

QUOTE = "<quote>"
PLACEHOLDER = "<placeholder>"
DASH = "—"
ELLIPSIS = "…"


class Token(NamedTuple):
    word: str  # Lower case, contractions spelled out, typos corrected.
    text: str  # As typed.
    space: str = " "  # The white space before it.


Tokens = list[Token]

# Every repeat that may fail is bounded or stops at its own opening mark, so an unclosed quote cannot make it quadratic.
_TOKEN = re.compile(
    r"""(?P<space>\s*)(?:
        (?P<quote> ```(?:[^`]|`(?!``))*``` | `[^`\n]+` | (?<!\d)"[^"]*" | “[^“”]*” | «[^«»]*»
            | (?<![\w'’])['‘](?=\w)(?:[^'‘’\n]|(?<=\w)['’](?=\w)){1,300}['’](?!\w) )
      | (?P<placeholder> </?\|?[a-z_]{1,20}[ _]?\d{0,3}\|?> )
      | (?P<dash> [—–]+ | -{2,} | (?<=\s)-(?!\w) | -(?=\s) )
      | (?P<ellipsis> \.{2,} | … )
      | (?P<word> https?://\S+ | (?:[A-Za-z]\.){2,}(?!\w)
            | [$€£¥]?\d+(?:[.,:/-]\d+)*(?:%|\w*) | \w+(?:[-'’\u00b4]\w+)* )
      | (?P<mark> \S )
    )""",
    re.VERBOSE,
)
_NEGATED = re.compile(r"(is|are|was|were|do|does|did|has|have|had|could|would|should|must|might|ca|wo|sha|ai)n'?t")
_APOSTROPHES = str.maketrans("’\N{ACUTE ACCENT}", "''")
_TAKES_IS = v.SUBJECT_PRONOUNS | v.WH_WORDS | v.INDEFINITE_PRONOUNS | {"that", "here"}


def tokenize(text: str) -> Tokens:
    tokens: Tokens = []
    for match in _TOKEN.finditer(text.rstrip()):
        kind, space = match.lastgroup or "mark", match["space"]
        typed = match[kind]
        if kind == "word":
            for word, part in _split_word(typed):
                tokens.append(Token(word, part, space))
                space = ""
        else:
            named = {"quote": QUOTE, "placeholder": PLACEHOLDER, "dash": DASH, "ellipsis": ELLIPSIS}
            tokens.append(Token(named.get(kind, typed), typed, space))
    return _resolve_s(tokens)


@lru_cache(maxsize=1 << 14)
def _split_word(typed: str) -> tuple[tuple[str, str], ...]:
    """The (word, text) pairs in one typed word: two for "isn't"."""
    word = typed.lower().translate(_APOSTROPHES)
    if len(word) != len(typed):
        return ((word, typed),)
    # In capitals, BC and DEF name a side and a triangle.
    if word in v.SPELLINGS and not (typed.isupper() and len(typed) <= 3 and word not in ("im", "ive")):
        pairs = [pair.split("|") for pair in v.SPELLINGS[word].split()]
        cut = len(pairs[0][0])
        return tuple(zip((meant for _, meant in pairs), (typed[:cut], typed[cut:]), strict=False))
    bare = word.replace("'", "")
    if negated := _NEGATED.fullmatch(word) or _NEGATED.fullmatch(lexicon.correct_typo(bare)):
        stem = negated[1]
        return (v.NEGATED_STEMS.get(stem, stem), typed[: len(stem)]), ("not", typed[len(stem) :])
    host, _, clitic = word.rpartition("'")
    if host and clitic in v.CLITICS:
        return (host, typed[: len(host)]), (v.CLITICS[clitic], typed[len(host) :])
    return ((lexicon.correct_typo(word), typed),)


def _resolve_s(tokens: Tokens) -> Tokens:
    """Tell "it's" from "it's been", and the "its" that was meant as "it's" from the possessive."""
    resolved: Tokens = []
    for i, token in enumerate(tokens):
        before = tokens[i - 1].word if i else "."
        if token.word == "'s" and before != "let" and (before in _TAKES_IS or _opens_predicate(word_at(tokens, i + 1))):
            has = word_at(tokens, i + 1) in ("been", "got")
            resolved.append(token._replace(word="has" if has else "is"))
        elif token.word == "its" and _means_it_is(before, words(tokens[i + 1 : i + 4]), token):
            resolved += [Token("it", token.text[:2], token.space), Token("is", token.text[2:], "")]
        else:
            resolved.append(token)
    return resolved


def _opens_predicate(word: str) -> bool:
    return (
        word in v.DETERMINERS
        or word in v.PREPOSITIONS
        or word in ("not", "got", "been")
        or lexicon.is_only(word, "ADV")
    )


def _means_it_is(before: str, after: list[str], token: Token) -> bool:
    first = after[0] if after else "."
    if _opens_predicate(first) or (first[0] in "0123456789$" and before not in v.FUNCTION_WORDS):
        return True
    if any(word in v.AUXILIARIES for word in after[1:2]) and after[2:] != ["not"] and before not in v.BEFORE_A_CLAUSE:
        return False
    if before == "me" and lexicon.can_be(first, "NOUN") and first not in v.COLORS and not "".join(after[1:2]).isalpha():
        return False  # "Tell me its color".
    opens_clause = before in v.BEFORE_A_CLAUSE or before in (".", "?", "!", "(", DASH) or "\n" in token.space
    return opens_clause or (first in v.COLORS and not "".join(after[1:2]).isalpha())


def words(tokens: Sequence[Token]) -> list[str]:
    return [token.word for token in tokens]


def word_at(tokens: Sequence[Token], index: int) -> str:
    return tokens[index].word if 0 <= index < len(tokens) else ""


def new_words(text: str) -> Tokens:
    return [Token(word, word) for word in text.split()]


def render(tokens: Sequence[Token]) -> str:
    return "".join(token.space + token.text for token in tokens)


def spaced(tokens: Tokens, space: str = " ") -> Tokens:
    return [tokens[0]._replace(space=space), *tokens[1:]] if tokens else []


def capitalized(tokens: Tokens) -> Tokens:
    first = tokens[0]
    return [first._replace(text=first.text[:1].upper() + first.text[1:]), *tokens[1:]]


def has_number(tokens: Sequence[Token]) -> bool:
    """Leaves out "one", which is more often a pronoun."""
    return any(lexicon.is_number(token.word) and token.word != "one" for token in tokens)


def content_stems(tokens: Sequence[Token]) -> set[str]:
    """What a text is about: its words, less grammar, numbers and mentions of the picture."""
    found = (token.word for token in tokens if token.word[0].isalpha() and token.word not in v.FUNCTION_WORDS)
    labels = {"a" for token in tokens[1:] if token.text == "A"}  # "Angle A".
    return {lexicon.stem(word) for word in found if word not in v.NUMBERS} - v.LIGHT_WORDS | labels


def is_english(tokens: Sequence[Token]) -> bool:
    """Whether most words are English. Unknown capitalized words are names, and count for nothing."""
    balance = 0
    for index, token in enumerate(tokens):
        if token.word.isalpha():
            if token.word in v.FOREIGN_WORDS and not token.text.isupper():
                balance -= 2
            elif token.word.isascii() and lexicon.is_known(token.word):
                balance += 1
            elif not token.word.isascii() or (len(token.word) > 1 and not (index and token.text[0].isupper())):
                balance -= 1
    return balance > 0
