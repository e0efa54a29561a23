"""How the bot is doing: what `/status`, `/healthz`, the metrics and the owners' alerts all read."""

import logging
import secrets
import time
from collections import Counter
from dataclasses import dataclass, field

from cachetools import TTLCache

from bot.errors import UserError
from bot.ops.metrics import Metrics
from engine.errors import EngineError
from storage.errors import StorageError

log = logging.getLogger(__name__)

ENGINE, DATABASE, INBOX, OUTBOX = "engine", "database", "inbox", "outbox"
ALERT_SECONDS = 86_400  # the same alert is not raised again for this long
ALERTS_PER_WORK = 5  # in that time, since a cause may be worded anew at each failure


@dataclass
class Outage:
    since: float
    cause: str
    failures: int = 1
    permanent: bool = False  # waiting will not end it


@dataclass
class Alert:
    told: set[str] = field(default_factory=set)
    key: str = field(default_factory=lambda: secrets.token_hex(8))


@dataclass
class Health:
    started_at: float = field(default_factory=time.time)
    ready: bool = False  # the engine is loaded
    platforms: dict[str, str] = field(default_factory=dict)
    outages: dict[str, Outage] = field(default_factory=dict)  # by platform, or one of the parts above
    failures: Counter[str] = field(default_factory=Counter)
    last_failure: dict[str, str] = field(default_factory=dict)
    metrics: Metrics = field(default_factory=Metrics)
    alerts: TTLCache[tuple[str, str], Alert] = field(default_factory=lambda: TTLCache(1000, ALERT_SECONDS))

    def record(self, work: str, error: Exception) -> str:
        """Only our own errors are quoted, since another library's might hold a token or chat text."""
        is_ours = isinstance(error, EngineError | UserError | StorageError)
        name = type(error).__name__
        if isinstance(error, OSError) and error.filename:
            name = f"{error.filename}: {error.strerror}"
        self.failures[work] += 1
        self.metrics.failures.labels(work).inc()
        self.last_failure[work] = str(error) if is_ours else f"{name}; see the log"
        log.error("A failure in %s: %s", work, str(error) or type(error).__name__, exc_info=None if is_ours else error)
        return self.last_failure[work]

    def alert(self, work: str, error: Exception) -> str:
        """Record it, and have the watchdog tell the owners at its next check."""
        cause = self.record(work, error)
        if sum(work == raised for raised, _ in self.alerts) < ALERTS_PER_WORK:
            self.alerts.setdefault((work, cause), Alert())
        return cause

    def down(self, part: str, cause: str, *, permanent: bool = False) -> None:
        outage = self.outages.setdefault(part, Outage(time.time(), cause, failures=0))
        outage.cause, outage.failures, outage.permanent = cause, outage.failures + 1, permanent

    def up(self, part: str) -> None:
        self.outages.pop(part, None)

    def replied(self, outcome: str, seconds: float, trouble: str = "") -> None:
        """`trouble` is why another engine had to stand in."""
        self.metrics.replies.labels(outcome).inc()
        self.metrics.reply_seconds.observe(seconds)
        if trouble:
            self.down(ENGINE, self.alert("replies", EngineError(f"{trouble} Its fallback replies meanwhile.")))
        else:
            self.up(ENGINE)
