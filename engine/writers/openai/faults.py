"""Says in plain words why a server failed, and whether that may pass."""

import re
from contextlib import suppress
from typing import Any

import openai

from engine.errors import DeclinedError, EngineError, ServerError

QUOTED_CHARACTERS = 200
ECHO_CHARACTERS = 16
# Ordinary rate limits also speak of quotas, plans and billing.
_NO_CREDIT = re.compile(r"insufficient[ _](?:quota|credit|balance|funds)|credit balance|credits are depleted", re.I)
_MODERATED = re.compile(
    r"moderation|flagged|safety|content[ _](?:policy|filter|management|exists risk)|prohibited", re.I
)
_TOO_LONG = re.compile(r"context[ _](?:size|length|window)|too (?:long|many tokens)|maximum.* length", re.IGNORECASE)


class TooLongError(ServerError):
    """The prompt does not fit the server's window, or its limit for one request."""


def said_by(error: Exception) -> str:
    """Servers put their words under `error`, `message`, `detail` or `msg`, some within another or in a list."""
    body: Any = getattr(error, "body", None)
    while body and isinstance(body, dict | list):
        keys = ("error", "message", "detail", "msg")
        body = body[0] if isinstance(body, list) else next((body[key] for key in keys if body.get(key)), None)
    return " ".join(str(body or "").split())


def is_about_its_fields(error: Exception) -> bool:
    """Whether a request that was refused as malformed might pass with fewer fields."""
    has_another_cause = any(one.search(_gist(error)) for one in (_NO_CREDIT, _MODERATED, _TOO_LONG))
    return _status(error) in (400, 422) and not has_another_cause


def fault_of(error: Exception, address: str, private: str, *, in_a_chat: bool, missing: str = "") -> EngineError:
    """The server's own words are left out if they repeat any of `private`, which holds the key and the chat.

    `missing` is the advice for a 404, if the server does not list the model.
    """
    status, said, gist = _status(error), said_by(error)[:QUOTED_CHARACTERS], _gist(error)
    private = " ".join(private.split())
    pieces = (said[start : start + ECHO_CHARACTERS] for start in range(len(said) - ECHO_CHARACTERS + 1))
    quote = "" if not said or said[0] == "<" or any(piece in private for piece in pieces) else f' It said: "{said}"'
    server = f"The model server at {address}"
    if isinstance(error, TimeoutError | openai.APITimeoutError):
        return ServerError(f"{server} is too slow, or hangs. If it is only slow, raise timeout_seconds.", passing=True)
    if isinstance(error, openai.APIConnectionError):
        return ServerError(f"{server} cannot be reached, or broke off. Is it running at that `url`?", passing=True)
    if in_a_chat and status in (0, 400, 403, 422, 451) and _MODERATED.search(gist):
        return DeclinedError(f"{server} declined to write a reply.{quote}")
    if status == 402 or (status in (400, 403, 429) and _NO_CREDIT.search(gist)):
        return ServerError(f"{server} says that the account is out of credit.{quote}", lone=status in (400, 403))
    if status == 413 or (status in (400, 422) and _TOO_LONG.search(said_by(error))):
        return TooLongError(f"The window of the model server at {address} is too small.")
    if status == 401 or (status == 403 and not in_a_chat):
        return ServerError(
            f"{server} refuses the key, or wants one. Check the key, which is in the variable that api_key_env names."
        )
    if status == 429:
        return ServerError(f"{server} is limiting the rate of requests.{quote}", passing=True, wait=_asked_wait(error))
    if status in (503, 529):
        return ServerError(f"{server} is loading or busy.{quote}", passing=True, wait=_asked_wait(error))
    if status in (404, 405):
        advice = f"{server} has no such route or model. Check `model`, and that `url` ends in /v1."
        return ServerError(f"{missing or advice}{quote}")
    if 400 <= status < 500 and status != 408:
        return ServerError(f"{server} refused the request ({status}).{quote}", lone=in_a_chat)
    return ServerError(f"{server} failed{f' ({status})' if status else ' in mid-reply'}.{quote}", passing=True)


def _gist(error: Exception) -> str:
    """Not the whole body, which may repeat what a user wrote."""
    return f"{getattr(error, 'code', '')} {getattr(error, 'type', '')} {said_by(error)}"


def _status(error: Exception) -> int:
    """An error inside a stream has it as its code, if at all."""
    code = str(getattr(error, "status_code", None) or getattr(error, "code", ""))
    return int(code) if code.isdecimal() else 0


def _asked_wait(error: Exception) -> float:
    with suppress(AttributeError, KeyError, ValueError):
        return int(error.response.headers["retry-after"])  # type: ignore[attr-defined]
    return 0
