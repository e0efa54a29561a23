"""One model on one server: finds out what it is, and streams its answers."""

import asyncio
import os
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import openai

from engine.errors import ServerError
from engine.prompt.rough_text import RoughText
from engine.settings import EngineSettings
from engine.writers.openai.dialects import KOBOLD, OLLAMA, PLAIN, dialect_of
from engine.writers.openai.faults import fault_of, is_about_its_fields, said_by
from engine.writers.protocol import Meter

LOOK_SECONDS = 5  # to connect, and for any route but the model's
LISTED_MODELS = 8
PICTURE_TOKENS = 1100  # about what one takes, where the server does not say
WINDOW_KEYS = ("max_model_len", "context_length", "context_window", "max_context_length")
_WITH_USAGE = {"stream_options": {"include_usage": True}}

Messages = list[dict[str, str]]


@dataclass(frozen=True)
class Piece:
    text: str
    thought: bool  # the server says that the model has thought, in a field of its own or in its count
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
        self._thinking_off: tuple[dict[str, Any], ...] = ()  # the first is the way that it took
        # Left alone, the client sends what the environment holds for OpenAI itself to any server.
        unsent = dict.fromkeys(("OpenAI-Organization", "OpenAI-Project"), openai.omit)
        # llama-server promises to keep a connection, and drops it after a stream. Without TLS a new one costs little.
        unkept = {"Connection": "close"} if settings.url.startswith("http:") else {}
        self._client = openai.AsyncOpenAI(
            base_url=settings.url,
            api_key=self._key or "none",
            max_retries=0,
            timeout=openai.Timeout(settings.timeout_seconds, connect=LOOK_SECONDS),
            default_headers=unsent | unkept,  # type: ignore[arg-type]
        )

    @property
    def model_names(self) -> list[str]:
        return [str(one.get("id")) for one in self._models]

    async def identify(self) -> None:
        listed = (await self._ask(f"{self._settings.url}/models", vital=True)).get("data")
        self._models = [one for one in listed if isinstance(one, dict)] if isinstance(listed, list) else []
        self.dialect = await dialect_of(self._settings.outside_host, self._models, self._get)
        self.model = self._settings.model or (self.model_names[0] if len(self._models) == 1 else "")
        listing = next((one for one in self._models if one.get("id") == self.model), {})
        self._window = next((told for key in WINDOW_KEYS if isinstance(told := listing.get(key), int) and told), None)

    async def window(self) -> int | None:
        """Asked for each time, since a server may have been started anew with another."""
        self._window = await self.dialect.window(self._get, self.model) or self._window
        return self._window

    async def may_see(self) -> bool:
        """Ollama and KoboldCpp would drop a picture without a word, so they are asked. Others refuse one."""
        if self.dialect is OLLAMA:
            shown = await self._ask(f"{self._root}/api/show", {"model": self.model})
            return "vision" in shown.get("capabilities", ["vision"])
        return self.dialect is not KOBOLD or bool((await self._get("/api/extra/version")).get("vision"))

    async def exact_tokens(self, text: str) -> int:
        """0 where the server need not be asked."""
        route = self.dialect.counts_at
        return int((await self._ask(self._root + route, {"prompt": text})).get("value", 0)) if route else 0

    async def stream(
        self, messages: Messages, pictures: Sequence[str], fields: dict[str, Any], meter: Meter, *, is_trial: bool
    ) -> AsyncGenerator[Piece, None]:
        """A server counts tokens only at the end of an answer, if at all. Otherwise they are estimated."""
        chat, written, usage = " ".join(message["content"] for message in messages), list[str](), None
        with self._explained(chat, in_a_chat=not is_trial):
            async with await self._start(messages, pictures, _WITH_USAGE | fields, is_trial) as chunks:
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
                    if _unseen(usage) or _told(getattr(usage, "completion_tokens_details", None), "reasoning_tokens"):
                        yield Piece("", True, "", False)
                finally:
                    seen = _told(usage, "completion_tokens") or RoughText().count("".join(written))
                    read = RoughText().count(chat) + PICTURE_TOKENS * len(pictures)
                    meter(_told(usage, "prompt_tokens") or read, seen + _unseen(usage))

    async def _start(self, messages: Messages, pictures: Sequence[str], fields: dict[str, Any], is_trial: bool) -> Any:
        """Servers differ in what they take. Only what the trial finds out is kept, since no user has a say in it."""
        if not self.model:
            raise ServerError(f"Set `model` for this engine. {self._listed}")
        refused, ways = (set(), self.dialect.thinking_off) if is_trial else (set(self._refused), self._thinking_off)
        while True:
            body = {key: value for key, value in fields.items() if key not in refused} | (ways[0] if ways else {})
            body |= {"max_completion_tokens": fields["max_tokens"]} if "max_tokens" in refused else {}
            sent = _with_pictures(_without_system(messages) if "system" in refused else messages, pictures)
            try:
                chunks = await self._client.chat.completions.create(
                    model=self.model, messages=sent, stream=True, extra_body=body
                )
            except openai.APIStatusError as error:
                named = _refusable(said_by(error), fields) - refused
                if not (is_about_its_fields(error) and (named or (ways and is_trial))):
                    raise
                refused, ways = refused | named, ways if named else ways[1:]
            else:
                if is_trial:
                    self._refused, self._thinking_off = refused, ways
                return chunks

    @property
    def _listed(self) -> str:
        return f"The server at {self.address} lists: {', '.join(self.model_names[:LISTED_MODELS]) or 'no models'}."

    @property
    def _advice_if_missing(self) -> str:
        names = {name.removeprefix("models/").removesuffix(":latest") for name in self.model_names}
        if self.model.removesuffix(":latest") in names or not (names or self.dialect is OLLAMA):
            return ""
        pull = f"Run `ollama pull {self.model}`." if self.dialect is OLLAMA else "Check `model`."
        return f'The model "{self.model}" was not found. {pull} {self._listed}'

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
                # Anthropic's list wants other headers than its chat does, so with a `model` the trial decides.
                if vital and error.status_code not in (403, 404, 405, *(400, 401) * bool(self._settings.model)):
                    raise
                return {}
            except openai.APITimeoutError:
                cause = f"The model server at {self.address} does not answer. Is it running, and is `url` right?"
                raise ServerError(cause, passing=True) from None
        if vital and isinstance(answer, str) and answer.lstrip().startswith("<"):
            raise ServerError(f"{self._settings.url} is a web page. Give `url` the API's address, which ends in /v1.")
        return answer if isinstance(answer, dict) else {}

    @contextmanager
    def _explained(self, chat: str, *, in_a_chat: bool = False) -> Iterator[None]:
        try:
            yield
        except (openai.APIError, TimeoutError, ValueError) as error:  # the last is for what is not JSON
            private = f"{self._key} {chat} data:image/jpeg;base64,/9j/"
            fault = fault_of(error, self.address, private, in_a_chat=in_a_chat, missing=self._advice_if_missing)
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


def _told(usage: object, name: str) -> int:
    told = getattr(usage, name, None)
    return told if isinstance(told, int) and 0 < told < 2**31 else 0


def _unseen(usage: object) -> int:
    """Gemini counts its thoughts only in the total."""
    seen = _told(usage, "prompt_tokens"), _told(usage, "completion_tokens")
    return max(0, _told(usage, "total_tokens") - sum(seen)) if seen[0] else 0


def _refusable(said: str, fields: dict[str, Any]) -> set[str]:
    named = {key for key in (*fields, "system") if key in said.lower()}
    return named if "max_completion_tokens" in said else named - {"max_tokens"}


def _without_system(messages: Messages) -> Messages:
    system, first, *rest = messages
    return [{**first, "content": f"{system['content']}\n\n{first['content']}"}, *rest]


def _with_pictures(messages: Messages, pictures: Sequence[str]) -> Any:
    *earlier, last = messages
    parts = [{"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{one}"}} for one in pictures]
    return [*earlier, {**last, "content": [*parts, {"type": "text", "text": last["content"]}]}] if parts else messages


def _text_of(content: Any) -> str:
    """Mistral's reasoning models send a list of parts."""
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content if part.get("type") == "text")
    return str(content or "")
