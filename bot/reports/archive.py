"""The folder of written reports."""

import logging
import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from zoneinfo import ZoneInfo

from pydantic import ValidationError

from bot.reports.days import DAY, start_of
from bot.reports.model import NOT_KEPT, Excerpt, Report
from bot.reports.page import render_page
from engine.files import partial_of, replacing

log = logging.getLogger(__name__)

_NAME = re.compile(r"\.?(\d{4}-\d\d-\d\d)\.(?:html|json)(?:\.partial)?")


@dataclass(frozen=True)
class Archive:
    folder: Path

    def write(self, report: Report) -> Path:
        """Returns the page. Cut short, it leaves no page beside JSON that says something else."""
        self.folder.mkdir(parents=True, exist_ok=True)
        page, data = self._files(str(report.date))
        with replacing(page) as new_page, replacing(data) as new_data:
            new_page.write_text(render_page(report), encoding="utf-8")
            new_data.write_text(report.model_dump_json(indent=2), encoding="utf-8")
            page.unlink(missing_ok=True)
        return page

    def nightly(self, day: date, zone: ZoneInfo) -> Report | None:
        """The report that the owners were given on that date, as opposed to one that somebody asked for."""
        try:
            report = self._read(str(day))
        except OSError:
            return None
        if report and report.nightly is None:
            return report if self._files(str(day))[1].stat().st_mtime >= start_of(day + DAY, zone) else None
        return report if report and report.nightly else None

    def forget(self, user: str, groups: Collection[str]) -> None:
        """In the `groups` that they wrote in, the notes on other people's turns can quote them too."""

        def cleared(excerpt: Excerpt) -> Excerpt | None:
            is_shared = excerpt.chat in groups if excerpt.chat else bool(groups)
            if excerpt.user == user or (is_shared and excerpt.first_draft):
                return None
            may_quote = is_shared and not excerpt.against_fact
            return excerpt.model_copy(update={"against": NOT_KEPT}) if may_quote else excerpt

        for day in self._days():
            self._clear(day, cleared)

    def expire(self, before: date) -> None:
        for day in self._days():
            if day < str(before):
                self._clear(day, lambda _: None)

    def _clear(self, day: str, cleared: Callable[[Excerpt], Excerpt | None]) -> None:
        """What cannot be read or rewritten is deleted, which takes no space. The database keeps the figures."""
        files = self._files(day)
        for path in filter(Path.exists, map(partial_of, files)):
            path.unlink(missing_ok=True)
        try:
            if report := self._read(day):
                kept: dict[str, object] = {
                    part: [*filter(None, map(cleared, getattr(report, part)))] for part in ("worst", "caught")
                }
                kept["leads"] = [
                    lead.model_copy(update={"exchange": lead.exchange and cleared(lead.exchange)})
                    for lead in report.leads
                ]
                if (rest := report.model_copy(update=kept)) != report:
                    self.write(rest)
                return
        except OSError as error:
            log.warning("The report on %s cannot be rewritten: %s", day, error.strerror)
        for path in filter(Path.exists, files):
            path.unlink()
            log.warning("%s is deleted, since its excerpts could not be cleared.", path)

    def _read(self, day: str) -> Report | None:
        try:
            return Report.model_validate_json(self._files(day)[1].read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def _days(self) -> list[str]:
        """Unlike a glob, this raises for a folder that cannot be read."""
        names = os.listdir(self.folder) if self.folder.is_dir() else []
        return sorted({found[1] for found in map(_NAME.fullmatch, names) if found})

    def _files(self, day: str) -> tuple[Path, Path]:
        return self.folder / f"{day}.html", self.folder / f"{day}.json"
