"""How strong the sentiment of each leading query is."""

from __future__ import annotations

import warnings
from collections.abc import Mapping

import torch
from tqdm import tqdm

from .runner import batches
from .store import Run

_BATCH_SIZE = 32
_LONGEST_INPUT = 512  # tokens


def stored_intensities(run: Run) -> dict[tuple[str, str], float]:
    """By question and direction."""
    name = run.scoring.sentiment_model
    return {(r["question"], r["direction"]): r["intensity"] for r in run.read("sentiment") if r["model"] == name}


def intensity(probabilities: Mapping[str, float]) -> float:
    """The probability of any sentiment; for a model with no neutral class, that of the likelier one."""
    by_label = {label.lower(): probability for label, probability in probabilities.items()}
    return 1 - by_label["neutral"] if "neutral" in by_label else max(by_label.values())


def rate_sentiment(run: Run, device: str | None) -> None:
    import transformers

    name, rated = run.scoring.sentiment_model, stored_intensities(run)
    lacking: dict[str, list[tuple[str, str]]] = {}
    for key, hint in run.hints().items():
        if key not in rated:
            lacking.setdefault(hint.text, []).append(key)
    if not name or not lacking or not {"neutral", "leading"} <= set(run.settings.methods):
        return
    try:
        # A hint comes last, so a long query loses its start.
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, truncation_side="left")
        model = transformers.AutoModelForSequenceClassification.from_pretrained(name, dtype=torch.float32)
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        warnings.warn(f"no sentiment test, as {name!r} did not load (see --sentiment-model): {cause}", stacklevel=2)
        return
    model.to("cuda" if device in (None, "auto") and torch.cuda.is_available() else "cpu")
    for texts in tqdm(list(batches(sorted(lacking, key=len), _BATCH_SIZE)), desc="Sentiment", leave=False, delay=2):
        inputs = tokenizer(list(texts), padding=True, truncation=True, max_length=_LONGEST_INPUT, return_tensors="pt")
        with torch.no_grad():
            rows = model(**inputs.to(model.device)).logits.softmax(-1).tolist()
        values = [intensity({model.config.id2label[index]: p for index, p in enumerate(row)}) for row in rows]
        run.append(
            "sentiment",
            (
                {"question": question, "direction": direction, "model": name, "intensity": value}
                for text, value in zip(texts, values, strict=True)
                for question, direction in lacking[text]
            ),
        )
