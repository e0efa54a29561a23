"""Templates, and the small ways in which they show values. Everything that they are given is escaped."""

import time
from functools import cache
from typing import Any

from aiohttp import web
from jinja2 import Environment, PackageLoader, StrictUndefined

UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))


def html(template: str, status: int, /, **values: Any) -> web.Response:
    text = templates().get_template(f"{template}.html").render(values)
    return web.Response(body=text.encode(errors="replace"), status=status, content_type="text/html", charset="utf-8")


def notice(request: web.Request, status: int, title: str, text: str) -> web.Response:
    """A page for a link that was followed, and for a form the words that it shows."""
    if request.method == "POST":
        return web.json_response({"error": f"{title}. {text}"}, status=status)
    return html("notice", status, title=title, text=text, is_signed_in=status != 401)


def span(seconds: float) -> str:
    unit, length = next((one for one in UNITS if seconds >= one[1]), ("", 0))
    return counted(int(seconds // length), unit) if unit else "a moment"


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or f'{one}s'}"


def brief(number: float) -> str:
    return f"{number / 1e6:,.1f}M" if number >= 1e6 else f"{number / 1e3:.0f}k" if number >= 1e4 else f"{number:,.0f}"


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("bot.web"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"span": span, "counted": counted, "brief": brief}
    environment.filters["ago"] = lambda moment: f"{span(time.time() - moment)} ago"
    return environment
