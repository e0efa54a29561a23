"""The downloads and conversions that this process is in the middle of, for whoever shows them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_shares: dict[str, Callable[[], float]] = {}


@contextmanager
def under_way(what: str, share: Callable[[], float]) -> Iterator[None]:
    _shares[what] = share
    try:
        yield
    finally:
        _shares.pop(what, None)


def progress() -> dict[str, float]:
    """From 0 to 1."""
    found = {}
    for what, share in list(_shares.items()):
        with suppress(OSError):  # a file was renamed as it was measured
            found[what] = min(1.0, max(0.0, share()))
    return found
