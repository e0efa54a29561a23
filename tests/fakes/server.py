import asyncio
import time
from dataclasses import dataclass, field
from email.utils import formatdate

from aiohttp import web


async def until(condition):
    while not (result := condition()):
        await asyncio.sleep(0.005)
    return result


def utf16(text):
    return len(text.encode("utf-16-le")) // 2


@dataclass
class Sent:
    """A message from the bot. A private chat has its user's id."""

    id: int
    chat: int
    text: str
    thread: int | None = None
    buttons: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    hidden: bool = False
    name: str | None = None
    raw: dict = field(default_factory=dict)
    earlier: list = field(default_factory=list)  # its texts before each edit
    at: float = field(default_factory=time.time)


class LoopbackServer:
    def __init__(self):
        self.sent = []
        self.typing = []
        self.withdrawn = []
        self.violations = []
        self.failures = []  # what the next sends get in place of success
        self.fetched, self.may_serve = 0, asyncio.Event()
        self.may_serve.set()
        self.behind = 0  # the seconds by which its clock is behind this machine's
        self.app = web.Application(client_max_size=2**26)
        self.app.on_response_prepare.append(self._date)

    def now(self):
        return time.time() - self.behind

    async def _date(self, request, response):
        response.headers["Date"] = formatdate(self.now(), usegmt=True)

    async def __aenter__(self):
        self._runner = web.AppRunner(self.app, shutdown_timeout=0.1, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.address = f"127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
        assert not self.violations

    def drop_connections(self):
        for connection in self._runner.server.connections:
            if connection.transport:
                connection.transport.abort()

    async def served(self, file):
        self.fetched += 1
        await self.may_serve.wait()
        return web.Response(body=file) if file else web.Response(status=404)

    def find(self, number):
        return next((sent for sent in self.sent if sent.id == int(number)), None)

    def edit(self, sent, text):
        sent.earlier.append(sent.text)
        sent.text = text

    def withdraw(self, sent):
        self.sent.remove(sent)
        self.withdrawn.append(sent)

    def require(self, holds, rule):
        if not holds:
            self.violations.append(rule)
            raise web.HTTPBadRequest(text=rule)
