"""A platform's own time, since this machine's may be wrong."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime

TOLERANCE_SECONDS = 5  # a Date header has whole seconds, and took a while to come


class PlatformClock:
    def __init__(self) -> None:
        self.latest = 0.0  # the last moment that the platform has shown to have come
        self._lead = 0.0  # of this machine's clock

    def hear(self, date_header: str | None) -> None:
        with suppress(ValueError):
            self.latest = parsedate_to_datetime(date_header or "").timestamp()
            lead = time.time() - self.latest
            self._lead = lead if abs(lead) > TOLERANCE_SECONDS else 0

    def local(self, moment: float) -> float:
        """What this machine's clock showed at a `moment` that the platform gives."""
        self.latest = max(self.latest, moment)
        return moment + self._lead
