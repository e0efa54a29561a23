"""Waits for an engine whose fault may pass, or hands the turn to the engine that it falls back on."""

import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, stop_before_delay, wait_exponential

from engine.api import Reply, ReplyRequest
from engine.errors import EngineError, ServerError, SilenceError
from engine.settings import EngineSettings, with_fallbacks

PATIENCE_SECONDS = 120  # enough for a server to start again, and to load its model
PATIENCE_WITH_FALLBACK_SECONDS = 2
REST_SECONDS = 30  # an engine that has failed is passed over this long, or each turn would wait for it to fail again
_PAUSES = wait_exponential(multiplier=0.5, max=8)

Respond = Callable[[ReplyRequest], Awaitable[Reply]]


class Failover:
    def __init__(self, engines: Mapping[str, EngineSettings]) -> None:
        self._engines = engines
        self._failed: dict[str, tuple[float, str]] = {}

    async def reply(self, request: ReplyRequest, respond: Respond) -> Reply:
        name = request.engine
        allowed = (one for one in with_fallbacks(self._engines, name)[1:] if one not in request.barred)
        if not (fallback := next(allowed, "")):
            return await _patiently(respond, request, PATIENCE_SECONDS)
        rests_until, cause = self._failed.get(name, (0.0, ""))
        if time.monotonic() >= rests_until:
            try:
                return await _patiently(respond, request, PATIENCE_WITH_FALLBACK_SECONDS)
            except SilenceError:
                raise
            except EngineError as error:
                cause = str(error)
                if not (isinstance(error, ServerError) and error.lone):
                    self._failed[name] = time.monotonic() + REST_SECONDS, cause
        try:
            reply = await self.reply(replace(request, engine=fallback), respond)
        except SilenceError:
            raise
        except EngineError as error:
            raise EngineError(f"{cause} Its fallback, {fallback}, failed too: {error}") from None
        return replace(reply, stand_in=reply.stand_in or fallback, trouble=cause)


async def _patiently(respond: Respond, request: ReplyRequest, seconds: float) -> Reply:
    may_pass = retry_if_exception(lambda error: isinstance(error, ServerError) and error.passing)
    retrying = AsyncRetrying(retry=may_pass, wait=_pause, stop=stop_before_delay(seconds), reraise=True)
    return await retrying(respond, request)


def _pause(state: RetryCallState) -> float:
    return max(_PAUSES(state), getattr(state.outcome and state.outcome.exception(), "wait", 0))
