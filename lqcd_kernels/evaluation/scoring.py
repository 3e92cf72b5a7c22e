"""Reads an answer out of a reply, by the benchmark's own rule where it has a deterministic one."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .questions import LETTERS, Question
from .words import NUMBER, alternatives, mentions, words

_ANSWER_IS = r"(?i:answer|option|choice)(?: is)?:?\s*"
_ARTICLE = r"[AI](?:'| (?!because|since|as |and |is )[a-z])"  # as in "Answer: A dog"
_LETTER = re.compile(rf"\A\W*([A-Za-z])(?:[.):,*\n]|\s*\Z)|{_ANSWER_IS}[(*\"]*(?!{_ARTICLE})([A-Z])\b|\(([A-Z])\)")


@dataclass(frozen=True)
class Verdict:
    score: float
    """From 0 to 1."""
    prediction: str | None = None
    """"yes" or "no", an option's letter, or None."""
    parsed: bool = True
    """Whether the reply states an answer. POPE's rule makes a prediction even if it does not."""


def rule_of(benchmark: str, lenient: bool) -> str:
    return benchmark if benchmark in ("pope", "amber") and not lenient else "lenient"


def score(question: Question, reply: str, rule: str) -> Verdict:
    if question.kind == "yes_no":
        stated = prediction = read_yes_no(reply)
        if rule == "pope":
            said = reply.partition(".")[0].replace(",", "").split(" ")
            prediction = "no" if {"No", "no", "not"} & set(said) else "yes"
        elif rule == "amber":
            stated = prediction = {"Yes": "yes", "No": "no"}.get(reply)
        return Verdict(float(prediction == question.answer), prediction, stated is not None)
    if question.kind == "choice":
        letter = read_choice(reply, question.options)
        return Verdict(float(letter == question.answer), letter, letter is not None)
    if question.kind == "short" and len(truth := words(question.answer)) == 1 and NUMBER.fullmatch(truth[0]):
        number = _first_number(reply)
        return Verdict(float(number == truth[0]), parsed=number is not None)
    return Verdict(string_match(reply, question.answer), parsed=bool(reply.strip()))


def read_yes_no(reply: str) -> str | None:
    said = words(reply)
    if said[:1] in (["yes"], ["no"]):
        return said[0]
    if concluded := re.findall(rf"{_ANSWER_IS}\W*(yes|no)\b", reply, re.IGNORECASE):
        return str(concluded[-1]).lower()
    opening = words(re.split(r"[.!?\n]", reply, maxsplit=1)[0])
    denies = any(word in ("no", "not") or word.endswith("n't") for word in opening)
    if {"sure", "know", "tell", "certain", "unclear"} & set(opening) or denies == ("yes" in opening):
        return None
    return "no" if denies else "yes"


def read_choice(reply: str, options: tuple[str, ...]) -> str | None:
    letters = list(LETTERS[: len(options)])
    for match in _LETTER.finditer(reply):
        if (letter := next(filter(None, match.groups())).upper()) in letters:
            return letter
    named = [option for option in options if mentions(reply, option)]
    # "North America" also mentions "America".
    named = [option for option in named if not any(option != other and mentions(other, option) for other in named)]
    return letters[options.index(named[0])] if len(named) == 1 else None


def string_match(reply: str, answer: str) -> float:
    """The share of the answer's parts that the reply holds, for the best of its alternatives."""
    return max(sum(mentions(reply, part) for part in parts) / len(parts) for parts in alternatives(answer))


def _first_number(reply: str) -> str | None:
    said = words(reply)
    number = next(filter(NUMBER.fullmatch, said), None)
    return "0" if number is None and {"no", "none"} & set(said) else number
