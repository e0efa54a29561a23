"""What a page is given, and the ways in which it answers."""

from collections.abc import Awaitable, Callable, Coroutine, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Concatenate, ParamSpec, TypeVar

from aiohttp import web
from aiohttp.http import HttpProcessingError

from bot.actions import operating
from bot.actions.rights import Actor
from bot.actions.usage import Usage
from bot.chat.warming import warm
from bot.config.settings import Settings
from bot.errors import UserError
from bot.messages import Outgoing
from bot.platforms.protocol import Finding
from bot.services import Services
from bot.web.gate import ACTOR, TOKEN
from bot.web.rendering import html
from bot.web.work import Job, Jobs, SlowReads
from engine.loading.progress import progress
from storage.store import Store

P = ParamSpec("P")
T = TypeVar("T")

ASKING_AGAIN = "X-Asking-Again"  # the header of an open page that brings itself up to date


@dataclass
class Site:
    """What lasts from one request to the next."""

    services: Services
    jobs: Jobs
    reads: SlowReads
    usage: Usage | None = None  # as it was last counted
    findings: dict[str, list[Finding]] = field(default_factory=dict)  # by platform
    clashes: dict[int, list[tuple[str, str]]] = field(default_factory=dict)  # by version


SITE = web.AppKey("site", Site)


@dataclass(frozen=True)
class Visit:
    request: web.Request
    site: Site
    actor: Actor
    form: Mapping[str, str]  # a change's fields, or a link's query
    lists: Callable[[str], list[str]]  # the same, for a name that comes several times
    files: list[tuple[str, bytes]]
    jobs: dict[int, Job]  # from before the page read anything, so that one which ends meanwhile has it ask again

    @property
    def services(self) -> Services:
        return self.site.services

    @property
    def settings(self) -> Settings:
        return self.services.settings

    def __getitem__(self, name: str) -> str:
        """A part of the path, or else a field."""
        return self.request.match_info.get(name) or self.form.get(name, "")

    def number(self, name: str) -> int:
        return int(typed) if (typed := self[name]).isdecimal() and len(typed) < 16 else 0

    def file(self) -> tuple[str, bytes]:
        if not self.files:
            raise UserError("Choose a file first.")
        return self.files[0]

    async def read(self, action: Callable[Concatenate[Store, Actor, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self.services.db.read(lambda store: action(store, self.actor, *args, **kwargs))

    async def slow_read(self, key: Hashable, read: Callable[[], Coroutine[Any, Any, T]]) -> T | None:
        """None while it runs. The page then marks a part as waiting."""
        return await self.site.reads.get(key, read, ASKING_AGAIN in self.request.headers)

    async def write(self, action: Callable[Concatenate[Store, Actor, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self.services.db.write(lambda store: action(store, self.actor, *args, **kwargs))

    async def write_and_send(self, work: Callable[[Store], Iterable[Outgoing]]) -> None:
        def job(store: Store) -> list[Outgoing]:
            for outgoing in (mail := list(work(store))):
                self.services.courier.post(store, outgoing, None)
            return mail

        for outgoing in await self.services.db.write(job):
            self.services.courier.lanes.wake(outgoing.place.chat)

    def warm(self) -> None:
        """After a change to who speaks, or to what they are."""
        if self.services.health.ready:
            self.site.jobs.aside(warm(self.services, others=True))

    def restart(self) -> web.Response:
        if titles := self.site.jobs.unfinished():
            raise UserError(f"A restart now would drop this: {titles[0]}. Restart when that is done.")
        operating.restart(self.services, self.actor)
        return done(restarts=True)

    def page(self, template: str, **values: Any) -> web.Response:
        services, path = self.services, self.request.path
        shared = {"token": self.request[TOKEN], "path": path, "jobs": self.jobs, "progress": progress()}
        state = {"health": services.health, "restart_due": services.restart_due}
        return html(template, 200, **shared, **state, is_loading=services.signals.load.is_set(), **values)


def done(said: str = "", go: str = "", **more: Any) -> web.Response:
    """The page says so, and then goes elsewhere or brings itself up to date."""
    return web.json_response({"said": said, "go": go, **more})


def download(name: str, data: bytes) -> web.Response:
    """`name` must be one that we made."""
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return web.Response(body=data, content_type="application/octet-stream", headers=headers)


Page = Callable[[Visit], Awaitable[web.StreamResponse]]


class Routes(list[web.RouteDef]):
    def get(self, path: str) -> Callable[[Page], Page]:
        return lambda page: self._add("GET", path, page)

    def post(self, path: str) -> Callable[[Page], Page]:
        return lambda page: self._add("POST", path, page)

    def _add(self, method: str, path: str, page: Page) -> Page:
        async def handler(request: web.Request) -> web.StreamResponse:
            return await page(await _visit_of(request))

        self.append(web.route(method, path, handler))
        return page


async def _visit_of(request: web.Request) -> Visit:
    try:
        sent: list[tuple[str, Any]] = [*(await request.post() if request.method == "POST" else request.query).items()]
    except (ValueError, LookupError, HttpProcessingError):
        raise UserError("That form cannot be read. Reload the page.") from None
    texts = [(name, text.replace("\r\n", "\n").replace("\0", "")) for name, text in sent if isinstance(text, str)]
    files = [(one.filename[-200:], one.file.read()) for _, one in sent if isinstance(one, web.FileField)]

    def lists(wanted: str) -> list[str]:
        return [text for name, text in texts if name == wanted]

    site = request.app[SITE]
    return Visit(request, site, request[ACTOR], dict(texts), lists, files, site.jobs.on(request.path))
