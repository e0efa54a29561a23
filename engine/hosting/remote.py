"""The engine of a `staytrue serve-engine` elsewhere, over HTTP. Each request carries its whole context."""

from collections.abc import Callable, Sequence
from typing import Any

import aiohttp
from pydantic import ValidationError
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_fixed

from engine.api import Character, Reply, ReplyRequest, Score, ScoreRequest, Show, Spend, Turn, Usage, Written
from engine.errors import EngineError
from engine.hosting.wire import (
    BUSY,
    DECLINED,
    METHODS,
    REFUSED,
    SILENT,
    UNAUTHORIZED,
    WRONG_PASSWORD,
    Refusal,
    authorization,
)

# Long enough for a dead replica to be replaced, and to load its models.
RETRY_FOR_SECONDS = 90
RETRY_EVERY_SECONDS = 0.5
CONNECT_SECONDS = 5
LINE_BYTES = 2**22
SILENCE_SECONDS = 1800  # loading an engine may download it


NOT_AN_ENGINE = (
    "engine.url is for a `staytrue serve-engine`, and {url} is something else. For Ollama or another model server, "
    'leave engine.url empty, and add an engine with kind = "openai" and that url.'
)


_Hear = Callable[[str | Usage], None]


class _NoAnswerError(EngineError):
    """It may be starting, or replacing a replica."""


class RemoteEngines:
    def __init__(self, url: str, patience: float | None = None, password: str = "") -> None:
        self._headers = {"authorization": authorization(password)} if password else {}
        self._url = url.rstrip("/")
        self._patience = RETRY_FOR_SECONDS if patience is None else patience

    async def load(self, name: str) -> str:
        return f"{await self._call('load', name)}, at {self._url}"

    async def prepare(self, name: str, character: Character, greeting: str) -> None:
        await self._call("prepare", name, character, greeting)

    async def reply(self, request: ReplyRequest, show: Show | None = None, spend: Spend | None = None) -> Reply:
        def hear(news: str | Usage) -> None:
            if show and isinstance(news, str):
                show(news)
            if spend and isinstance(news, Usage):
                spend(news)

        # Ray Serve sends a session to the same replica, where the conversation's cache is.
        reply: Reply = await self._call("stream", request, session=str(request.conversation), hear=hear)
        return reply

    async def anticipate(self, request: ReplyRequest) -> None:
        await self._call("anticipate", request, session=str(request.conversation))

    async def concern(self, message: str, subjects: Sequence[Sequence[str]]) -> list[float]:
        return list(await self._call("concern", message, list(map(list, subjects))))

    async def embed(self, texts: Sequence[str], urgent: bool) -> list[str]:
        return list(await self._call("embed", list(texts), urgent))

    async def summarise(self, name: str, summary: str, turns: Sequence[Turn]) -> Written:
        written: Written = await self._call("summarise", name, summary, list(turns))
        return written

    async def describe(self, name: str, picture: str) -> Written:
        written: Written = await self._call("describe", name, picture)
        return written

    async def read_facts(self, name: str, character: Character) -> tuple[str, ...]:
        return tuple(await self._call("read_facts", name, character))

    async def score(self, requests: Sequence[ScoreRequest]) -> list[Score | None]:
        """A call for each, since a busy server scores slowly, and a long silence counts as its death."""
        return [score for request in requests for score in await self._call("score", [request])]

    async def judge_version(self) -> str:
        return str(await self._call("judge_version"))

    async def forget(self, conversations: Sequence[int] | None = None) -> None:
        await self._call("forget", *([] if conversations is None else [list(conversations)]))

    def stalled_seconds(self) -> float:
        """The server replaces a replica that hangs."""
        return 0

    async def _call(self, method: str, *arguments: Any, session: str = "", hear: _Hear | None = None) -> Any:
        """Nothing on the server changes with a call, so one that a dying replica dropped is sent again."""
        first_failure: list[float] = []

        def has_waited(state: RetryCallState) -> bool:
            """Counted from the first failure, since a call may have run for minutes before it."""
            first_failure[:] = first_failure or [state.seconds_since_start or 0]
            return (state.seconds_since_start or 0) - first_failure[0] >= self._patience

        retry, wait = retry_if_exception_type(_NoAnswerError), wait_fixed(RETRY_EVERY_SECONDS)
        retrying = AsyncRetrying(retry=retry, wait=wait, stop=has_waited, reraise=True)
        return await retrying(self._post, method, METHODS[method].arguments.dump_json(arguments), session, hear)

    async def _post(self, method: str, body: bytes, session: str, hear: _Hear | None) -> Any:
        timeout = aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=SILENCE_SECONDS)
        headers = self._headers | ({"x-session-id": session} if session else {})
        try:
            async with aiohttp.request(
                "POST", f"{self._url}/{method}", data=body, headers=headers, timeout=timeout, read_bufsize=LINE_BYTES
            ) as response:
                if response.status in (BUSY, REFUSED, SILENT, DECLINED):
                    raise Refusal(response.status, await response.text()).error()
                if response.status == UNAUTHORIZED and await response.text() == WRONG_PASSWORD:
                    raise EngineError(WRONG_PASSWORD)
                if response.status == 200 and method != "stream":
                    return METHODS[method].result.validate_json(await response.read())
                if response.status == 200 and hear and (reply := await _streamed(response, hear)):
                    return reply
                # Until its replicas are up, Ray Serve has a 404 of its own, which points to this page.
                if response.status in (400, 401, 403, 404, 405, 501) and b"/-/routes" not in await response.read():
                    raise EngineError(NOT_AN_ENGINE.format(url=self._url))
                cause = f"status {response.status}"
        except ValidationError:
            raise EngineError(NOT_AN_ENGINE.format(url=self._url)) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = type(error).__name__
        raise _NoAnswerError(f"The engine at {self._url} does not answer ({cause}). Is `serve-engine` running?")


async def _streamed(response: aiohttp.ClientResponse, hear: _Hear) -> Reply | None:
    """None if the stream ended early."""
    async for line in response.content:
        news = METHODS["stream"].result.validate_json(line) if line.endswith(b"\n") else None
        if isinstance(news, Refusal):
            raise news.error()
        if not isinstance(news, str | Usage):
            return news
        hear(news)
    return None
