"""Who gets in. Every request passes here before any of its body is read."""

import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from ipaddress import ip_address

from aiohttp import web
from yarl import URL

from bot.actions import signing_in
from bot.actions.owning import digest
from bot.actions.rights import Actor
from bot.services import Services
from bot.web.rendering import notice

ACTOR, TOKEN = web.RequestKey("actor", Actor), web.RequestKey("token", str)
OPEN_PATHS = ("/static/", "/sign-in/")
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
    "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}
HOW_TO_SIGN_IN = (
    "Run `staytrue web` on the bot's machine, or send the bot /dashboard in private, and open the link that you get."
)


class Gate:
    def __init__(self, services: Services) -> None:
        self._services, self._public = services, URL(services.settings.web.url)
        # Browsers share a host's cookies among its ports, and several bots may run on one machine.
        self._cookie = f"staytrue-{digest(str(services.config.home))[:8]}"

    @web.middleware
    async def admit(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        if not self._is_our_name(request):
            return web.Response(status=421, text="This is not the dashboard's address. Behind a proxy, set [web] url.")
        is_change = request.method not in ("GET", "HEAD")
        if self._is_from_elsewhere(request, is_change):
            return web.Response(status=403, text="Another site may not use the dashboard.")
        if request.path.startswith(OPEN_PATHS) and not is_change:
            return await handler(request)
        secret = request.cookies.get(self._cookie, "")
        if not (actor := await self._services.db.read(signing_in.visitor, secret, self._services)):
            return notice(request, 401, "You are not signed in", HOW_TO_SIGN_IN)
        request[ACTOR], request[TOKEN] = actor, digest(f"form {secret}")
        if is_change and not secrets.compare_digest(digest(request.headers.get("X-Token", "")), digest(request[TOKEN])):
            return notice(request, 403, "This page is from an earlier visit", "Copy what you typed, and reload it.")
        return await handler(request)

    async def sign_in(self, request: web.Request) -> web.StreamResponse:
        """A wrong link takes no write, so guessing holds up no chat."""
        db, link = self._services.db, request.match_info["secret"]
        if not (await db.read(signing_in.is_good_link, link) and (secret := await db.write(signing_in.sign_in, link))):
            if await db.read(signing_in.visitor, request.cookies.get(self._cookie, ""), self._services):
                raise web.HTTPSeeOther("/")
            return notice(request, 401, "That link is used up, or too old", HOW_TO_SIGN_IN)
        response = web.Response(status=303, headers={"Location": "/"})
        is_secure = self._public.scheme == "https"  # which browsers take on localhost too
        seconds = signing_in.VISIT_DAYS * 86_400
        response.set_cookie(self._cookie, secret, max_age=seconds, httponly=True, samesite="Lax", secure=is_secure)
        return response

    def _is_our_name(self, request: web.Request) -> bool:
        """Anyone can point a name of theirs at this machine, but not an address."""
        with suppress(ValueError):
            host = request.url.host or ""
            return host in ("localhost", self._public.host, self._services.settings.web.host) or bool(ip_address(host))
        return False

    def _is_from_elsewhere(self, request: web.Request, is_change: bool) -> bool:
        """Another site may link to a page, and no more. Another port of this machine is another site."""
        ours = [f"http://{request.host}", *([str(self._public.origin())] if self._public.host else [])]
        is_a_link = not is_change and request.headers.get("Sec-Fetch-Dest") == "document"
        is_foreign = request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none")
        return request.headers.get("Origin", ours[0]) not in ours or (is_foreign and not is_a_link)


async def add_headers(_request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)
