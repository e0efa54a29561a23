"""A report as data. This is the layout of DATE.json, and all that the page is drawn from."""

import datetime

from pydantic import BaseModel

from storage.repositories.figures import Tally, Uncertainty

NOT_KEPT = "(no longer kept)"


class Day(BaseModel):
    date: datetime.date
    scored: int
    slips: int


class BrokenFact(BaseModel):
    persona: str
    fact: str
    in_drafts: int
    in_sent: int


class Excerpt(BaseModel):
    user: str  # the page does not show it
    time: str
    persona: str
    message: str
    reply: str
    against: str
    first_draft: str | None = None  # set where the guard caught it
    chat: str = ""
    where: str = ""  # the chat, as its members know it
    person: str = ""  # who wrote the message, in a group


class Lead(BaseModel):
    finding: str  # it quotes no chat
    step: str
    exchange: Excerpt | None = None


class Report(BaseModel):
    format: int = 1
    date: datetime.date
    timezone: str
    chat: str | None
    judge_version: str | None
    quotes_private_chats: bool
    total: Tally
    week_before: Tally
    by_persona: dict[str, Tally]
    by_engine: dict[str, Tally]
    by_platform: dict[str, Tally]
    days: list[Day]
    median_seconds: float | None
    p95_seconds: float | None
    broken_facts: list[BrokenFact]
    worst: list[Excerpt]
    caught: list[Excerpt]
    reviews: Tally  # over all of `days`
    uncertainty: dict[str, Uncertainty] = {}  # by persona
    nightly: bool | None = None  # its date has been reported to the owners; None in the reports of earlier releases
    troubled: int | None = None  # sent replies with anything wrong; None in the reports of earlier releases
    troubles: dict[str, int] = {}  # replies by habit, and by what their readers did
    leads: list[Lead] = []
    quotes_chats: bool = True

    def without_chat_text(self) -> "Report":
        leads = [lead.model_copy(update={"exchange": None}) for lead in self.leads]
        unquoted = {"quotes_chats": False, "quotes_private_chats": False}
        return self.model_copy(update={"worst": [], "caught": [], "leads": leads, **unquoted})
