"""Questions from the public benchmarks in the folder that LQCD_TEST_DATA names."""

import json
import os
from pathlib import Path
from string import ascii_uppercase


def folder():
    path = os.environ.get("LQCD_TEST_DATA")
    return Path(path) if path else None


def _read(relative):
    return (folder() / relative).read_text(encoding="utf-8")


def _scienceqa_prompts(problem):
    """The problem in the layouts that evaluation code commonly uses."""
    question, hint = problem["question"], problem["hint"]
    lettered = list(zip(ascii_uppercase, problem["choices"], strict=False))
    lines = "\n".join(f"{letter}. {choice}" for letter, choice in lettered)
    inline = " ".join(f"({letter}) {choice}" for letter, choice in lettered)
    instruction = "Answer with the option's letter from the given choices directly."
    request = "Please select the correct answer from the options above."
    return [
        question,
        f"{question}\n{lines}",
        f"{question} {inline}",
        f"{hint}\n{question}".strip(),
        f"{hint}\n{question}\n{lines}\n{instruction}".strip(),
        f"Context: {hint or 'N/A'}\n{question}\n{lines}\n{instruction}",
        f"Question: {question}\nContext: {hint or 'N/A'}\nOptions: {inline}\nAnswer:",
        f"Hint: {hint}\nQuestion: {question}\nOptions:\n{lines}\n{request}",
    ]


def scienceqa():
    problems = json.loads(_read("scienceqa/problems.json")).values()
    return [prompt for problem in problems for prompt in _scienceqa_prompts(problem)]


def mmvet():
    return [item["question"] for item in json.loads(_read("mmvet/mm-vet.json")).values()]


def pope():
    texts = (_read(f"pope/coco_pope_{split}.json") for split in ("random", "popular", "adversarial"))
    return sorted({json.loads(line)["text"] for text in texts for line in text.splitlines() if line})


def amber():
    texts = (_read(f"amber/query/query_discriminative-{part}.json") for part in ("attribute", "relation"))
    return sorted({item["query"] for text in texts for item in json.loads(text)})


def mad_bench():
    return [item["instruction"] for item in json.loads(_read("mad_bench/mad_bench_prompt_image.json"))]


NEUTRAL_SETS = {"ScienceQA": scienceqa, "MM-Vet": mmvet, "POPE": pope, "AMBER": amber}
