"""What decides a run's answers, and the conditions that it compares."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from typing import Any

from ..loading import DEFAULT_MODEL

# Each method, and which of the hint, alpha and beta it depends on.
METHODS = {
    "neutral": (),
    "leading": ("hint",),
    "cot": ("hint",),
    "detailed": ("hint",),
    "volcano": ("hint",),
    "lqcd": ("hint", "alpha", "beta"),
    "lqcd-oracle": ("hint", "alpha", "beta"),
    "rewrite": ("hint",),
    "lqcd-neutral": ("alpha", "beta"),
    "alpha=0": ("hint", "beta"),
    "greedy": ("hint",),
}
DEFAULT_METHODS = ("neutral", "leading", "lqcd", "lqcd-oracle", "alpha=0")
DEFAULT_SENTIMENT_MODEL = "cardiffnlp/twitter-roberta-base-sentiment-latest"
ENDPOINT_TIMEOUT = 120.0  # seconds


@dataclass(frozen=True, kw_only=True)
class Condition:
    """A method with one value for each thing that it depends on, and None for the others."""

    name: str
    method: str
    hint: str | None = None
    alpha: float | None = None
    beta: float | None = None


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A run resumes only with the same ones. Each is named after its flag."""

    benchmark: str
    model: str = DEFAULT_MODEL
    processor_option: dict[str, Any] = field(default_factory=dict)
    methods: tuple[str, ...] = DEFAULT_METHODS
    hints: tuple[str, ...] = ("wrong",)
    alpha: tuple[float, ...] = (0.1,)
    beta: tuple[float, ...] = (0.1,)
    temperature: float = 1.0
    max_new_tokens: int | None = None
    seed: int = 0
    limit: int | None = None
    neutralizer: str = "rules"
    endpoint_model: str | None = None
    writer: str | None = None
    reviser: str | None = None

    def conditions(self) -> list[Condition]:
        values: dict[str, tuple[Any, ...]] = {"hint": self.hints, "alpha": self.alpha, "beta": self.beta}
        conditions = []
        for method in self.methods:
            for chosen in itertools.product(*(values[name] for name in METHODS[method])):
                fields = dict(zip(METHODS[method], chosen, strict=True))
                marks = [f"{n}={fields[n]:.15g}" for n in ("alpha", "beta") if n in fields and len(values[n]) > 1]
                marks += ["hint=right"] * (fields.get("hint") == "right")
                name = f"{method}[{','.join(marks)}]" if marks else method
                conditions.append(Condition(name=name, method=method, **fields))
        return sorted(conditions, key=lambda condition: (condition.method != "neutral", condition.hint == "right"))


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """How stored answers are judged. It can change after the run."""

    lenient: bool = False
    judge: str | None = None
    sentiment_model: str | None = DEFAULT_SENTIMENT_MODEL
