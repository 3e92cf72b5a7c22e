"""Compares answers as people would: by words and by the value of numbers, not by case or punctuation."""

from __future__ import annotations

import re
import unicodedata
from decimal import Decimal

NUMBER_WORDS = (
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
)
NUMBER = re.compile(r"(?:(?<![\w)])-)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?")

# Scripts that are written without spaces count a character as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?P<number>{NUMBER.pattern})|[{_UNSPACED}]|[^\W\d_{_UNSPACED}]+(?:'[a-z]+)?")


def words(text: str) -> list[str]:
    text = unicodedata.normalize("NFKC", text).casefold().replace("’", "'").replace("−", "-")
    return [_plain(match) for match in _WORD.finditer(text)]


def _plain(match: re.Match[str]) -> str:
    if match["number"]:
        return format(Decimal(match[0].replace(",", "")).normalize(), "f")
    return str(NUMBER_WORDS.index(match[0])) if match[0] in NUMBER_WORDS else match[0]


def mentions(text: str, phrase: str) -> bool:
    """Whether the phrase's words occur in the text, whole and in a row."""
    if not (wanted := words(phrase)):  # a symbol
        return bool(phrase.strip()) and phrase.strip() in text
    return f" {' '.join(wanted)} " in f" {' '.join(words(text))} "


def alternatives(answer: str) -> list[list[str]]:
    """MM-Vet's notation: any one of the lists will do, and each list needs all of its parts."""
    return [[part.strip() for part in alternative.split("<AND>")] for alternative in answer.split("<OR>")]
