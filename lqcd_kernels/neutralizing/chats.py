"""Neutralize chat messages."""

from collections.abc import Mapping, Sequence
from typing import Any

from .batches import Neutralizer, neutralize_all


def neutralize_chats(
    chats: Sequence[Sequence[Mapping[str, Any]]], neutralizer: Neutralizer
) -> list[list[dict[str, Any]]]:
    """Return each chat with the text of its user turns neutralized."""

    def rewrite(content: Any) -> Any:
        if isinstance(content, str):
            return neutralize_all([content], neutralizer)[0]
        return [{**part, "text": rewrite(part["text"])} if part["type"] == "text" else part for part in content]

    return [[{**m, "content": rewrite(m["content"])} if m["role"] == "user" else dict(m) for m in c] for c in chats]
