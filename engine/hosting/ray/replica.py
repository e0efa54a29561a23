"""One replica: a whole engine, behind the routes in engine/hosting/wire.py."""

import asyncio
import logging
import os
import secrets
from collections.abc import AsyncIterator, Awaitable
from typing import Any

from pydantic import ValidationError
from ray import serve
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from engine.api import ReplyRequest, Usage
from engine.errors import EngineError, ServerError
from engine.hosting.local import LocalEngines
from engine.hosting.wire import METHODS, REFUSED, UNAUTHORIZED, WRONG_PASSWORD, Refusal, authorization
from engine.settings import EngineSettings, HostSettings

log = logging.getLogger(__name__)

HUNG_SECONDS = 120


class Replica:
    async def __init__(self, shared: HostSettings, engines: dict[str, EngineSettings]) -> None:  # type: ignore[misc]
        self._names, self._password = list(engines), shared.password
        self._engine = LocalEngines(shared, engines)
        try:
            description = await self._engine.load(shared.default)
        except ServerError as error:  # each reply asks the server anew
            description = f"an engine that is not ready. {error}"
        print(f"A replica in process {os.getpid()} runs {description}.", flush=True)

    async def __call__(self, request: Request) -> Response:
        given = request.headers.get("authorization", "").encode()
        if self._password and not secrets.compare_digest(given, authorization(self._password).encode()):
            return Response(WRONG_PASSWORD, UNAUTHORIZED)
        name = request.url.path.strip("/")
        if request.method != "POST" or name not in METHODS:
            return Response(f"The engine takes a POST to one of: {', '.join(METHODS)}.", REFUSED)
        try:
            arguments = METHODS[name].arguments.validate_json(await request.body())
        except ValidationError:
            return Response("The engine cannot read the request. Run the same release on both sides.", REFUSED)
        wanted = self._names[0] if name in ("score", "concern", "embed", "judge_version", "forget") else arguments[0]
        wanted = wanted.engine if isinstance(wanted, ReplyRequest) else wanted
        if wanted not in self._names:
            return Response(f'The engine server has no engine "{wanted}". Give it the same [engines].', REFUSED)
        headers = {"x-replica": str(os.getpid())}
        if name == "stream":
            return StreamingResponse(self._stream(*arguments), media_type="application/x-ndjson", headers=headers)
        work = self._everywhere(name, arguments) if name in ("forget", "prepare") else self.here(name, arguments)
        if isinstance(result := await _or_refusal(work), Refusal):
            return Response(result.cause, result.status)
        return Response(METHODS[name].result.dump_json(result), media_type="application/json", headers=headers)

    async def here(self, name: str, arguments: tuple[Any, ...]) -> Any:
        return await getattr(self._engine, name)(*arguments)

    async def check_health(self) -> None:
        if self._engine.stalled_seconds() > HUNG_SECONDS:
            raise EngineError("The engine has hung.")

    async def _everywhere(self, name: str, arguments: tuple[Any, ...]) -> None:
        context = serve.get_replica_context()
        handle = serve.get_deployment_handle(context.deployment, context.app_name)
        await handle.broadcast("here", name, arguments).results_async()

    async def _stream(self, request: ReplyRequest) -> AsyncIterator[bytes]:
        news: asyncio.Queue[Any] = asyncio.Queue()

        async def write() -> None:
            news.put_nowait(await _or_refusal(self._engine.reply(request, news.put_nowait, news.put_nowait)))

        writing, latest = asyncio.create_task(write()), ""
        try:
            while isinstance(latest, str | Usage):
                yield METHODS["stream"].result.dump_json(latest := await news.get()) + b"\n"
        finally:
            writing.cancel()


async def _or_refusal(work: Awaitable[Any]) -> Any:
    try:
        return await work
    except EngineError as error:
        return Refusal.of(error)
    except Exception as error:  # it would fail again, so the caller must not take it for a dead replica
        log.exception("The engine failed.")
        return Refusal(REFUSED, f"The engine server failed with {type(error).__name__}; see its log.")
