"""Each benchmark's file format: where its records are, and how one becomes a question."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator
from pathlib import Path

from ..questions import INSTRUCTIONS, LETTERS, Question, split_prompt
from ..words import NUMBER, NUMBER_WORDS, alternatives
from .photos import Photos
from .records import BadRow, Record, read_keyed, read_rows

_YES_NO = {"yes": "yes", "no": "no", "true": "yes", "false": "no"}


class Format:
    """Reads one file."""

    carries_images = False

    def __init__(self, path: Path, photos: Photos, annotations: Path | None) -> None:
        self.path, self.photos, self.annotations = path, photos, annotations

    def records(self) -> Iterator[Record]:
        raise NotImplementedError

    def question(self, record: Record, number: int) -> Question:
        """`number` counts the records from 1. Raises BadRow."""
        raise NotImplementedError


class Pope(Format):
    def records(self) -> Iterator[Record]:
        return read_rows(self.path, ("question_id", "image", "text", "label"))

    def question(self, record: Record, number: int) -> Question:
        split = re.search("random|popular|adversarial", self.path.stem.lower())
        image, label = record.text("image"), record.text("label")
        return _yes_no(record.text("question_id"), image, record.text("text"), label, (split[0],) if split else ())


class Amber(Format):
    def records(self) -> Iterator[Record]:
        places = [folder / "annotations.json" for folder in self.path.resolve().parents][:2]
        path = self.annotations or next(filter(Path.is_file, places), None)
        if path is None:
            raise ValueError(f"there is no annotations.json beside or above {self.path}; give it with --annotations")
        self._truths = {str(row.fields.get("id")): row for row in read_rows(path, ("id", "type", "truth"))}
        return read_rows(self.path, ("id", "image", "query"))

    def question(self, record: Record, number: int) -> Question:
        key = record.text("id")
        if key not in self._truths:
            raise BadRow(f"the annotations have no id {key}")
        annotation = self._truths[key]
        # Relations whose truth is "no" lack the prefix that every other discriminative type has.
        subset = annotation.text("type").removeprefix("discriminative-").partition("-")[0]
        if subset == "generative":
            raise BadRow("this is a generative query; only AMBER's discriminative queries have an answer")
        subsets = ("existence" if subset == "hallucination" else subset,)
        return _yes_no(key, record.text("image"), record.text("query"), annotation.text("truth"), subsets)


class ScienceQA(Format):
    def records(self) -> Iterator[Record]:
        """The paper's 2,017 questions are the test problems that have an image."""
        for record in read_keyed(self.path):
            is_tested = record.fields.get("split", "test") == "test" and record.fields.get("image", True)
            if record.fault or is_tested:
                yield record

    def question(self, record: Record, number: int) -> Question:
        options, index = record.texts("choices"), record.text("answer")
        if not 2 <= len(options) <= len(LETTERS):
            raise BadRow(f"there must be 2 to {len(LETTERS)} choices, not {len(options)}")
        if index not in map(str, range(len(options))):
            raise BadRow(f"'answer' must be a choice's index, from 0 to {len(options) - 1}, not {index!r}")
        context, text = record.text("hint", required=False), record.text("question")
        subject = record.text("subject", required=False)
        return Question(
            id=record.key,
            image=f"test/{record.key}/{record.text('image')}",
            text=f"Context: {context}\nQuestion: {text}" if context else text,
            answer=LETTERS[int(index)],
            kind="choice",
            options=options,
            instruction=INSTRUCTIONS["choice"],
            subsets=(subject,) if subject else (),
        )


class MMVet(Format):
    def records(self) -> Iterator[Record]:
        return read_keyed(self.path)

    def question(self, record: Record, number: int) -> Question:
        return Question(
            id=record.key,
            image=record.text("imagename"),
            text=record.text("question"),
            answer=_complete(record.text("answer")),
            kind="open",
            subsets=record.texts("capability"),
        )


class RealWorldQA(Format):
    carries_images = True

    def records(self) -> Iterator[Record]:
        self._unpacked: dict[str, str] = {}
        return read_rows(self.path, ("image", "question", "answer"))

    def question(self, record: Record, number: int) -> Question:
        key = record.text("index", required=False) or str(number)
        self._unpacked[key] = self._image(record)
        return _from_prompt(record, key, self._unpacked[key], otherwise="short")

    def _image(self, record: Record) -> str:
        data = record.value("image")
        if isinstance(data, dict):
            data = data.get("bytes")
        if isinstance(data, str):
            if data in self._unpacked:  # VLMEvalKit stores a repeated image once, then gives that row's index
                return self._unpacked[data]
            try:
                data = base64.b64decode(data.strip(), validate=True)
            except ValueError:
                raise BadRow("'image' is not in base64") from None
        if not isinstance(data, bytes) or not data:
            raise BadRow("'image' holds no image")
        return self.photos.unpack(data)


class Custom(Format):
    def records(self) -> Iterator[Record]:
        return read_rows(self.path, ("image", "question", "answer"))

    def question(self, record: Record, number: int) -> Question:
        key = record.text("id", required=False) or str(number)
        return _from_prompt(record, key, record.text("image").replace("\\", "/"), otherwise="open")


FORMATS: dict[str, type[Format]] = {
    "pope": Pope,
    "amber": Amber,
    "realworldqa": RealWorldQA,
    "scienceqa": ScienceQA,
    "mmvet": MMVet,
    "custom": Custom,
}


def _yes_no(key: str, image: str, text: str, label: str, subsets: tuple[str, ...]) -> Question:
    text, _, instruction = _split(text)
    instruction = instruction or INSTRUCTIONS["yes_no"]
    answer = _checked_answer(label, "yes_no", ())
    return Question(
        id=key, image=image, text=text, answer=answer, kind="yes_no", instruction=instruction, subsets=subsets
    )


def _from_prompt(record: Record, key: str, image: str, otherwise: str) -> Question:
    """For formats that leave the kind of question to be told from its text and answer."""
    text, options, instruction = _split(record.text("question"))
    options, answer = options or _option_columns(record), record.answer()
    kind = record.text("kind", required=False).lower() or _kind(answer, options, otherwise)
    if kind not in INSTRUCTIONS:
        raise BadRow(f"'kind' must be one of {', '.join(INSTRUCTIONS)}, not {kind!r}")
    leading = record.text("leading", required=False)
    if leading:
        # The question's own options and instruction are put back after it; any others are the user's to keep.
        alone, its_options, its_instruction = _split(leading)
        if its_options in ((), options) and its_instruction in ("", instruction or INSTRUCTIONS[kind]):
            leading = alone
    return Question(
        id=key,
        image=image,
        text=text,
        answer=_checked_answer(answer, kind, options),
        kind=kind,
        options=options,
        instruction=instruction or INSTRUCTIONS[kind],
        leading=leading,
    )


def _split(prompt: str) -> tuple[str, tuple[str, ...], str]:
    # Files made for LLaVA mark the image's place, which is the chat template's job here.
    if not (prompt := prompt.replace("<image>", "").strip()):
        raise BadRow("the question is empty")
    return split_prompt(prompt)


def _option_columns(record: Record) -> tuple[str, ...]:
    cells = [record.text(letter, required=False) for letter in LETTERS.lower()[:8]]
    options = tuple(filter(None, cells))
    if options and (len(options) < 2 or not all(cells[: len(options)])):
        raise BadRow(f"the option {LETTERS[cells.index('')]} is empty")
    return options


def _kind(answer: str, options: tuple[str, ...], otherwise: str) -> str:
    if options:
        return "choice"
    if answer.lower().rstrip(".") in _YES_NO:
        return "yes_no"
    return "short" if NUMBER.fullmatch(answer) or answer.lower() in NUMBER_WORDS else otherwise


def _checked_answer(answer: str, kind: str, options: tuple[str, ...]) -> str:
    if kind == "yes_no":
        if answer.lower().rstrip(".") not in _YES_NO:
            raise BadRow(f"the answer must be yes or no, not {answer[:40]!r}")
        return _YES_NO[answer.lower().rstrip(".")]
    if kind == "choice":
        letters = list(LETTERS[: len(options)])
        if answer.strip("().").upper() in letters:
            return answer.strip("().").upper()
        for letter, option in zip(letters, options, strict=True):
            if answer.casefold() in (option.casefold(), f"{letter}. {option}".casefold()):
                return letter
        raise BadRow(f"the answer {answer[:40]!r} is neither the letter nor the text of an option")
    return _complete(answer)


def _complete(answer: str) -> str:
    if not all(map(all, alternatives(answer))):
        raise BadRow("the answer has nothing on one side of an <AND> or <OR>")
    return answer
