"""Queries, chats and images as one batch of chat messages, and that batch as a model's inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from PIL import Image
from torch.nn.utils.rnn import pad_sequence

from .images import load_image

Chat = list[dict[str, Any]]  # each message's content is a list of {"type": "text", ...} and {"type": "image", ...}


def is_batch(query: Any) -> bool:
    """A query is a string or a list of messages; a batch is a list of queries."""
    return isinstance(query, (list, tuple)) and not (query and isinstance(query[0], Mapping))


class ChatBuilder:
    """Loads each image once, however many chats show it."""

    def __init__(self) -> None:
        self._images: dict[Any, Image.Image] = {}

    def build(self, image: Any, query: Any) -> Chat:
        """`image`, which may be None or a list, fills empty image parts, or else opens the first user message."""
        messages = [{"role": "user", "content": query}] if isinstance(query, str) else query
        if not isinstance(messages, (list, tuple)) or not all(isinstance(m, Mapping) and "role" in m for m in messages):
            raise TypeError("a query must be a string, or a list of messages that each have a 'role' and a 'content'")
        chat = [{**message, "content": self._parts(message.get("content"))} for message in messages]
        if not last_query(chat).strip():
            raise ValueError("the query is empty")
        images = [] if image is None else image if isinstance(image, (list, tuple)) else [image]
        parts = [self._image_part(source) for source in images]
        slots = [part for message in chat for part in message["content"] if part == {"type": "image"}]
        if not slots:
            next(message for message in chat if message["role"] == "user")["content"][:0] = parts
        elif len(slots) != len(parts):
            raise ValueError(f"the chat has {len(slots)} image parts without an image, and {len(parts)} were given")
        for slot, part in zip(slots, parts, strict=False):
            slot.update(part)
        return chat

    def _parts(self, content: Any) -> list[dict[str, Any]]:
        if content is None or isinstance(content, str):
            return [{"type": "text", "text": content or ""}]
        if not isinstance(content, (list, tuple)) or not all(isinstance(part, Mapping) for part in content):
            raise TypeError("a message's content must be a string or a list of typed parts")
        return [self._part(part) for part in content]

    def _part(self, part: Mapping[str, Any]) -> dict[str, Any]:
        if part.get("type") == "text" and isinstance(part.get("text"), str):
            return dict(part)
        if part.get("type") in ("image", "image_url"):
            source = next((part[key] for key in ("image", "url", "path", "image_url") if key in part), None)
            if source is None:
                return {"type": "image"}
            return self._image_part(source.get("url") if isinstance(source, Mapping) else source)
        raise ValueError(f"a message part must be text or an image; this one has the type {part.get('type')!r}")

    def _image_part(self, source: Any) -> dict[str, Any]:
        key = source if isinstance(source, str) else id(source)
        if key not in self._images:
            self._images[key] = load_image(source)
        return {"type": "image", "image": self._images[key]}


def last_query(chat: Chat) -> str:
    """The text of the last user message."""
    return next((_text_of(message) for message in reversed(chat) if message["role"] == "user"), "")


def with_last_query(chat: Chat, text: str) -> Chat:
    """The chat with other text in its last user message. Images stay, and stay after the text if they were."""
    if not text.strip():
        raise ValueError("the neutral query is empty")
    index = max(index for index, message in enumerate(chat) if message["role"] == "user")
    parts = chat[index]["content"]
    first = next(place for place, part in enumerate(parts) if part["type"] == "text")
    content = [*parts[:first], {"type": "text", "text": text}, *(p for p in parts[first:] if p["type"] != "text")]
    return [*chat[:index], {**chat[index], "content": content}, *chat[index + 1 :]]


def encode(processor: Any, chats: Sequence[Chat], model: Any) -> Any:
    tokenizer = getattr(processor, "tokenizer", processor)
    parts = [part for chat in chats for message in chat for part in message["content"]]
    if tokenizer is processor and any(part["type"] == "image" for part in parts):
        raise ValueError("this model takes text only, and was given an image")
    if not processor.chat_template:
        raise ValueError("this model has no chat template; build its inputs yourself and call lqcd.generate")
    for token in (getattr(processor, name, None) for name in ("image_token", "video_token", "boi_token")):
        if token and any(str(token) in part.get("text", "") for part in parts):
            raise ValueError(f"the query contains {str(token)!r}, which this model reserves for its images")
    continues = {chat[-1]["role"] == "assistant" for chat in chats}
    if len(continues) > 1:
        raise ValueError("either every chat or none must end with an assistant message to continue")
    options = {"tokenize": True, "return_dict": True, "continue_final_message": continues == {True}}
    options["add_generation_prompt"] = continues == {False}
    if tokenizer is processor:
        texts = [[{**message, "content": _text_of(message)} for message in chat] for chat in chats]
        return _padded(processor.apply_chat_template(texts, **options)["input_ids"], tokenizer)
    padding = {"padding": True, "padding_side": "left", "return_tensors": "pt"}
    return processor.apply_chat_template(list(chats), **options, processor_kwargs=padding).to(model.dtype)


def _padded(rows: list[list[int]], tokenizer: Any) -> dict[str, Any]:
    """Many text tokenizers have no padding token, and so refuse to pad."""
    ids = [torch.tensor(row) for row in rows]
    return {
        "input_ids": pad_sequence(ids, True, tokenizer.pad_token_id or 0, padding_side="left"),
        "attention_mask": pad_sequence([torch.ones_like(row) for row in ids], True, padding_side="left"),
    }


def _text_of(message: Mapping[str, Any]) -> str:
    return "\n".join(part["text"] for part in message["content"] if part["type"] == "text")
