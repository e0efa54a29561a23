"""What `/metrics` shows."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

REPLY_SECONDS = (0.5, 1, 2, 4, 8, 15, 30, 60, 120)


class Metrics:
    def __init__(self) -> None:
        self.registry = own = CollectorRegistry()
        self.up = Gauge("staytrue_up", "1 while the part works", ["part"], registry=own)
        self.replies = Counter("staytrue_replies", "Replies, by what the guard did", ["outcome"], registry=own)
        self.failures = Counter("staytrue_failures", "Failures, by the work that failed", ["work"], registry=own)
        self.reply_seconds = Histogram(
            "staytrue_reply_seconds", "The engine's time for a reply", buckets=REPLY_SECONDS, registry=own
        )
        self.waiting = Gauge("staytrue_waiting_messages", "Messages that await a reply", registry=own)
        self.undelivered = Gauge("staytrue_undelivered_chats", "Chats that await a delivery", registry=own)
        ProcessCollector(registry=own)
