"""The chat route. vLLM's own handler does the work, on the neutral messages and with a pair for an engine."""

import asyncio
import copy
import functools
import json
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Annotated, Any

import pydantic
from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest, ChatCompletionResponse
from vllm.entrypoints.openai.models.api_router import show_available_models
from vllm.entrypoints.serve.engine.protocol import ErrorResponse
from vllm.entrypoints.serve.utils.api_utils import load_aware_call, validate_json_request, with_cancellation
from vllm.entrypoints.serve.utils.sse_keep_alive import with_sse_keep_alive

from ..neutralizing import Neutralizer, neutralize_chats
from .images import inline_images
from .members import split
from .pair_client import PairClient

# Features of a chat request that do not show in its sampling parameters, or do under another name.
_REFUSED_FIELDS = (
    *("use_beam_search", "tools", "echo", "truncate_prompt_tokens", "priority"),
    *("vllm_xargs", "kv_transfer_params", "ec_transfer_params"),
)
_EVENT = "data: "

router = APIRouter(prefix="/v1/lqcd")  # --api-key guards what is under /v1
router.get("/models")(show_available_models)


@dataclass
class Settings:
    """It is pickled for each API server process, which then makes its own neutralizer."""

    alpha: float
    beta: float
    make_neutralizer: Callable[[], Neutralizer]

    @functools.cached_property
    def neutralizer(self) -> Neutralizer:
        return self.make_neutralizer()


class AddRoutes:
    """Adds the routes when the server starts.

    It is given to `--middleware`. An endpoint plug-in would make every vLLM server in the environment warn about it,
    and can be switched on only with an allowlist that switches other plug-ins off.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            scope["app"].include_router(router)
        await self._app(scope, receive, send)


class LQCDChatRequest(ChatCompletionRequest):
    neutral_messages: Annotated[list[dict[str, Any]], pydantic.Field(min_length=1)] | None = None
    alpha: pydantic.StrictFloat | None = None
    beta: pydantic.StrictFloat | None = None


@router.post("/chat/completions", dependencies=[Depends(validate_json_request)])
@with_cancellation
@load_aware_call
async def create_chat_completion(request: LQCDChatRequest, raw_request: Request) -> Response:
    state = raw_request.app.state
    stock, settings = state.openai_serving_chat, state.args.lqcd
    alpha = settings.alpha if request.alpha is None else request.alpha
    beta = settings.beta if request.beta is None else request.beta
    body = await raw_request.json()  # pydantic has made one-shot iterators of some of the parsed messages
    max_tokens = request.max_completion_tokens
    if max_tokens is None:
        max_tokens = vars(request)["max_tokens"]  # the attribute warns that it is deprecated
    members = functools.partial(split, alpha=alpha, beta=beta, shrinks=max_tokens is None)
    _check_fields(request)
    # A rehearsal, so that bad parameters are refused before any text is neutralized or image fetched.
    members(request.to_sampling_params(max_tokens, stock.default_sampling_params), same_prompt=True)
    if (unknown_model := await stock._check_model(request)) is not None:
        return _error_response(unknown_model.model_dump())

    messages = request.neutral_messages
    if messages is None:
        messages = await asyncio.to_thread(_neutralize, body["messages"], settings.neutralizer, stock)
    same_prompt, neutral_query = messages == body["messages"], _last_query(messages)
    if not same_prompt and alpha != 0:
        await inline_images([messages, body["messages"]], stock.model_config)

    async def render_leading() -> Any:
        rendered = await stock.render_chat_request(_with_messages(body, body["messages"]))
        if isinstance(rendered, ErrorResponse):
            raise ValueError(rendered.error.message)
        return rendered[1][0]

    handler = copy.copy(stock)
    handler.engine_client = PairClient(
        stock.engine_client, functools.partial(members, same_prompt=same_prompt), render_leading
    )
    result = await handler.create_chat_completion(_with_messages(body, messages), raw_request)

    if isinstance(result, ErrorResponse):
        return _error_response(result.model_dump())
    if isinstance(result, ChatCompletionResponse):
        return JSONResponse({**result.model_dump(), "neutral_query": neutral_query})
    return await _stream_response(result, neutral_query, float(state.args.sse_keep_alive_interval))


def _check_fields(request: LQCDChatRequest) -> None:
    if not request.messages:
        raise ValueError("messages must not be empty")
    for name in _REFUSED_FIELDS:
        if getattr(request, name):
            raise ValueError(f"LQCD does not support {name}")
    for name in ("neutral", "neutral_query"):  # natural guesses, which vLLM would ignore as it does any unknown field
        if name in (request.model_extra or ()):
            raise ValueError(f"a request has no field {name}; send the whole neutral chat as neutral_messages")


def _neutralize(messages: list[dict[str, Any]], neutralizer: Neutralizer, handler: Any) -> list[dict[str, Any]]:
    """First refuses text that cannot fit, because the neutralizer would take seconds over a megabyte of it."""
    limit, tokenizer = handler.model_config.max_model_len, handler.renderer.tokenizer
    text = "".join(text for message in messages if message["role"] == "user" for text in _texts(message))
    hopeless = len(text) > limit * tokenizer.max_chars_per_token
    if hopeless or (len(text) > limit and len(tokenizer.encode(text, add_special_tokens=False)) > limit):
        raise ValueError(f"the user messages hold {len(text)} characters, too many for the model's {limit} tokens")
    return neutralize_chats([messages], neutralizer)[0]


def _texts(message: dict[str, Any]) -> list[str]:
    content = message.get("content")
    parts = content if isinstance(content, list) else [content]
    texts = (part.get("text") if isinstance(part, dict) else part for part in parts)
    return [text for text in texts if isinstance(text, str)]


def _last_query(messages: list[dict[str, Any]]) -> str:
    return next(("\n".join(_texts(message)) for message in reversed(messages) if message.get("role") == "user"), "")


def _with_messages(body: dict[str, Any], messages: list[dict[str, Any]]) -> ChatCompletionRequest:
    try:
        return ChatCompletionRequest.model_validate({**body, "messages": messages})
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        if len(first["loc"]) < 2:  # a check of the request as a whole
            raise ValueError(f"neutral_messages: {first['msg']}") from None
        raise ValueError(f"neutral_messages[{first['loc'][1]}] is not a valid chat message") from None


async def _stream_response(events: AsyncIterator[str], neutral_query: str, keep_alive: float) -> Response:
    """Waits for the first event, so that a refusal has an HTTP status, unless the server is to send keep-alives."""

    async def first_chunk() -> dict[str, Any]:
        chunk: dict[str, Any] = json.loads((await anext(events)).removeprefix(_EVENT))
        return chunk

    first = None if keep_alive else await first_chunk()
    if first is not None and "error" in first:
        return _error_response(first)

    async def stream() -> AsyncIterator[str]:
        yield f"{_EVENT}{json.dumps({**(first or await first_chunk()), 'neutral_query': neutral_query})}\n\n"
        async for event in events:
            yield event

    return StreamingResponse(with_sse_keep_alive(stream(), keep_alive), media_type="text/event-stream")


def _error_response(content: dict[str, Any]) -> Response:
    return JSONResponse(content, status_code=content["error"]["code"])
