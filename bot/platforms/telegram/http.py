"""python-telegram-bot's requests, over aiohttp. Its own client takes several times the CPU, and more in a rush."""

import json
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
from telegram.error import NetworkError
from telegram.request import BaseRequest, RequestData
from yarl import URL

from bot.platforms.clock import PlatformClock
from bot.platforms.downloads import body_of

CONNECT_SECONDS = 10
READ_SECONDS = 30  # a send that times out may still arrive, and would then be repeated


class Requests(BaseRequest):
    def __init__(self, root: URL, clock: PlatformClock) -> None:
        self._clock = clock
        # aiohttp's `trust_env` would look this up for every request, on another thread.
        self._proxy = None if proxy_bypass(root.host or "") else getproxies().get(root.scheme)
        self._session: aiohttp.ClientSession | None = None

    @property
    def read_timeout(self) -> float:
        return READ_SECONDS

    async def initialize(self) -> None:
        """The session opens with the first request, since a bot that stands by sends without ever polling."""

    async def shutdown(self) -> None:
        if self._session:
            await self._session.close()

    @staticmethod
    def parse_json_payload(payload: bytes) -> dict[str, Any]:
        """The library's own would log the payload, which may be chat text."""
        try:
            return dict(json.loads(payload.decode(errors="replace")))
        except (ValueError, TypeError):
            raise NetworkError("the answer is not JSON") from None

    async def do_request(  # type: ignore[override]
        self, url: str, method: str, request_data: RequestData | None = None, read_timeout: Any = None, **_: Any
    ) -> tuple[int, bytes]:
        if not self._session or self._session.closed:
            self._session = aiohttp.ClientSession(proxy=self._proxy)
        form = aiohttp.FormData(request_data.json_parameters) if request_data else None
        if form and request_data:
            for field, (name, content, kind) in request_data.multipart_data.items():
                form.add_field(field, content, filename=name, content_type=kind)
        seconds = read_timeout if isinstance(read_timeout, int | float) else READ_SECONDS
        timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=seconds)
        try:
            async with self._session.request(
                method, url, data=form, timeout=timeout, allow_redirects=False
            ) as response:
                self._clock.hear(response.headers.get("Date"))
                return response.status, await body_of(response)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise NetworkError(type(error).__name__) from None  # its text can hold the address, and so the token
