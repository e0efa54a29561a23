"""Logging to standard error, with secrets taken out of every line and traceback."""

import logging
from collections.abc import Iterable
from urllib.parse import quote

OWN_PACKAGES = ("bot", "engine", "storage")
_hidden: set[str] = set()


def redact(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        for spelling in (secret, quote(secret, safe=""), repr(secret)[1:-1]):
            text = text.replace(spelling, "[hidden]")
    return text


def hide(secret: str) -> None:
    """From now on."""
    if secret:
        _hidden.add(secret)


class _RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record), tuple(_hidden))


def configure_logging(secrets: Iterable[str]) -> None:
    _hidden.update(secrets)
    handler = logging.StreamHandler()
    handler.setFormatter(_RedactingFormatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for package in OWN_PACKAGES:
        logging.getLogger(package).setLevel(logging.INFO)
