"""One model on one server: finds out what it is, and streams its answers."""

import asyncio
import os
import re
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import openai

from engine.errors import ServerError
from engine.prompt.rough_text import RoughText
from engine.settings import EngineSettings
from engine.writers.openai.dialects import OLLAMA, PLAIN, dialect_of
from engine.writers.openai.faults import fault_of, said_by
from engine.writers.protocol import Meter

LOOK_SECONDS = 5  # to connect, and for any route but the model's
LISTED_MODELS = 8
WINDOW_KEYS = ("max_model_len", "context_length", "context_window", "max_context_length")
_WITH_USAGE = {"stream_options": {"include_usage": True}}
_TOO_LONG = re.compile(r"context[ _](?:size|length|window)|too (?:long|many tokens)|maximum.* length", re.IGNORECASE)

Messages = list[dict[str, str]]


class TooLongError(ServerError):
    """The prompt does not fit the server's window."""


@dataclass(frozen=True)
class Piece:
    text: str
    thought: bool  # it came with reasoning in a field of its own
    finish: str  # why the answer ended, in its last piece
    refuses: bool


class Server:
    def __init__(self, settings: EngineSettings) -> None:
        self.model, self.dialect, self.address = settings.model, PLAIN, settings.address
        self._settings, self._key = settings, _key(settings.api_key_env)
        self._root = settings.url.removesuffix("/v1")
        self._models: list[dict[str, Any]] = []
        self._window: int | None = None
        self._refused: set[str] = set()  # fields and roles that it would not take
        # Left alone, the client sends what the environment holds for OpenAI itself to any server.
        unsent = dict.fromkeys(("OpenAI-Organization", "OpenAI-Project"), openai.omit)
        self._client = openai.AsyncOpenAI(
            base_url=settings.url,
            api_key=self._key or "none",
            max_retries=0,
            timeout=openai.Timeout(settings.timeout_seconds, connect=LOOK_SECONDS),
            default_headers=unsent,  # type: ignore[arg-type]
        )

    @property
    def model_names(self) -> list[str]:
        return [str(one.get("id")) for one in self._models]

    async def identify(self) -> None:
        listed = (await self._ask(f"{self._settings.url}/models", vital=True)).get("data")
        self._models = [one for one in listed if isinstance(one, dict)] if isinstance(listed, list) else []
        self.dialect = await dialect_of(self._models, self._get)
        self.model = self._settings.model or (self.model_names[0] if len(self._models) == 1 else "")
        listing = next((one for one in self._models if one.get("id") == self.model), {})
        self._window = next((told for key in WINDOW_KEYS if isinstance(told := listing.get(key), int) and told), None)

    async def window(self) -> int | None:
        """Asked for each time, since a server may have been started anew with another."""
        self._window = await self.dialect.window(self._get, self.model) or self._window
        return self._window

    async def exact_tokens(self, text: str) -> int:
        """0 where the server need not be asked."""
        route = self.dialect.counts_at
        return int((await self._ask(self._root + route, {"prompt": text})).get("value", 0)) if route else 0

    async def stream(self, messages: Messages, fields: dict[str, Any], meter: Meter) -> AsyncGenerator[Piece, None]:
        """A server counts tokens only at the end of an answer, if at all. Otherwise they are estimated."""
        chat, written, usage = " ".join(message["content"] for message in messages), list[str](), None
        with self._explained(chat):
            async with await self._start(messages, self.dialect.fields | _WITH_USAGE | fields) as chunks:
                try:
                    # The client's own limit would never pass on a server that sends keep-alive comments.
                    while chunk := await asyncio.wait_for(anext(chunks, None), self._settings.timeout_seconds):
                        usage = chunk.usage or usage
                        for choice in chunk.choices or ():
                            delta = choice.delta.to_dict(warnings=False) if choice.delta else {}
                            text, thought = _text_of(delta.get("content")), delta.get("reasoning")
                            thought = thought or delta.get("reasoning_content")
                            written += text, str(thought or "")
                            yield Piece(text, bool(thought), choice.finish_reason or "", bool(delta.get("refusal")))
                finally:
                    meter(
                        _counted(usage, "prompt_tokens", chat), _counted(usage, "completion_tokens", "".join(written))
                    )

    async def _start(self, messages: Messages, fields: dict[str, Any]) -> Any:
        """Servers differ in what they take, and name what they do not. That is left out from then on."""
        if not self.model:
            raise self._no_such_model("Set `model` for this engine.")
        while True:
            refused = set(self._refused)
            body = {key: value for key, value in fields.items() if key not in refused}
            body |= {"max_completion_tokens": fields["max_tokens"]} if "max_tokens" in refused else {}
            sent: Any = _without_system(messages) if "system" in refused else messages
            try:
                return await self._client.chat.completions.create(
                    model=self.model, messages=sent, stream=True, extra_body=body
                )
            except openai.NotFoundError:
                if not self._models and self.dialect is not OLLAMA:
                    raise
                pull = f"Run `ollama pull {self.model}`." if self.dialect is OLLAMA else "Check `model`."
                raise self._no_such_model(f'The model "{self.model}" was not found. {pull}') from None
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                if _TOO_LONG.search(said := said_by(error)):
                    raise TooLongError(f"The window of the model server at {self.address} is too small.") from None
                if not (named := _refusable(said, fields) - refused):
                    raise
                self._refused |= named

    def _no_such_model(self, advice: str) -> ServerError:
        names = ", ".join(self.model_names[:LISTED_MODELS]) or "no models"
        return ServerError(f"{advice} The server at {self.address} lists: {names}.")

    async def _get(self, path: str) -> dict[str, Any]:
        return await self._ask(self._root + path)

    async def _ask(self, url: str, body: dict[str, str] | None = None, *, vital: bool = False) -> dict[str, Any]:
        """Empty if the server has no such route."""
        options: Any = {"timeout": LOOK_SECONDS}
        with self._explained(""):
            try:
                if body:
                    answer = await self._client.post(url, cast_to=object, body=body, options=options)
                else:
                    answer = await self._client.get(url, cast_to=object, options=options)
            except openai.APIStatusError as error:
                if vital and error.status_code not in (403, 404, 405):
                    raise
                return {}
            except openai.APITimeoutError:
                cause = f"The model server at {self.address} does not answer. Is it running, and is `url` right?"
                raise ServerError(cause, passing=True) from None
        if vital and isinstance(answer, str) and answer.lstrip().startswith("<"):
            raise ServerError(f"{self._settings.url} is a web page. Give `url` the API's address, which ends in /v1.")
        return answer if isinstance(answer, dict) else {}

    @contextmanager
    def _explained(self, chat: str) -> Iterator[None]:
        try:
            yield
        except (openai.APIError, TimeoutError, ValueError) as error:  # the last is for what is not JSON
            fault = fault_of(error, self.address, f"{self._key} {chat}")
            fault.args = (str(fault).replace(self._key, "[hidden]"),) if self._key else fault.args
            raise fault from None


def _key(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    named = variable if variable.isupper() else "The variable that api_key_env names"  # it may be the key itself
    if variable and not key:
        raise ServerError(f"{named} is not set. Put it into .env or the environment, with the server's key.")
    if not (key.isascii() and key.isprintable()):
        raise ServerError(f"{named} holds characters that no key has. Copy the key again.")
    return key


def _counted(usage: object, name: str, text: str) -> int:
    told = getattr(usage, name, None)
    return told if isinstance(told, int) and 0 < told < 2**31 else RoughText().count(text)


def _refusable(said: str, fields: dict[str, Any]) -> set[str]:
    said = said.lower().replace("think", "reasoning")
    named = {key for key in (*fields, "system") if key.removesuffix("_effort") in said}
    return named if "max_completion_tokens" in said else named - {"max_tokens"}


def _without_system(messages: Messages) -> Messages:
    system, first, *rest = messages
    return [{**first, "content": f"{system['content']}\n\n{first['content']}"}, *rest]


def _text_of(content: Any) -> str:
    """Mistral's reasoning models send a list of parts."""
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content if part.get("type") == "text")
    return str(content or "")
