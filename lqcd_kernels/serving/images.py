"""Fetches each image URL once for a pair. One that is fetched twice, as a camera's, may give two images."""

from __future__ import annotations

import asyncio
import base64
from typing import Any

from vllm.config import ModelConfig
from vllm.renderers.chat_utils.item_tracker import AsyncMultiModalItemTracker


async def inline_images(chats: list[list[dict[str, Any]]], model_config: ModelConfig) -> None:
    """Replaces http(s) image URLs with data URLs, under vLLM's own limits on images, domains and downloads."""
    found = []
    for chat in chats:
        tracker = AsyncMultiModalItemTracker(model_config)
        for message in chat:
            content = message.get("content")
            for part in content if isinstance(content, list) else ():
                if url := _remote_url(part):
                    tracker.add("image", None)  # refuses too many, before any is fetched
                    found.append((part, url))
    if not found:
        return
    connector = AsyncMultiModalItemTracker(model_config).create_parser()._connector
    urls = list({url for _, url in found})
    images = await asyncio.gather(*map(connector.fetch_image_async, urls))
    encoded = {url: base64.b64encode(image.original_bytes).decode() for url, image in zip(urls, images, strict=True)}
    for part, url in found:
        inline, given = f"data:image/*;base64,{encoded[url]}", part["image_url"]
        part["image_url"] = {**given, "url": inline} if isinstance(given, dict) else inline


def _remote_url(part: Any) -> str | None:
    if not isinstance(part, dict) or part.get("type") not in ("image_url", "input_image", None):
        return None
    given = part.get("image_url")
    url = given.get("url") if isinstance(given, dict) else given
    return url if isinstance(url, str) and url[:4].lower() == "http" else None
