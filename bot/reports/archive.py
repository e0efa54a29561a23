"""The folder of written reports."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from pydantic import ValidationError

from bot.reports.model import Excerpt, Report
from bot.reports.page import render_page

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Archive:
    folder: Path

    def write(self, report: Report) -> Path:
        """Returns the page. The JSON goes last, so that a rewrite cut short is found and done again."""
        self.folder.mkdir(parents=True, exist_ok=True)
        page = self.folder / f"{report.date}.html"
        for path, text in ((page, render_page(report)), (page.with_suffix(".json"), report.model_dump_json(indent=2))):
            partial = path.with_name(f".{path.name}.partial")
            partial.write_text(text, encoding="utf-8")
            partial.replace(path)
        return page

    def forget(self, user: str) -> None:
        self._drop_excerpts(lambda report, excerpt: excerpt.user == user)

    def expire(self, before: date) -> None:
        self._drop_excerpts(lambda report, excerpt: report.date < before)

    def _drop_excerpts(self, unwanted: Callable[[Report, Excerpt], bool]) -> None:
        for path in sorted(self.folder.glob("????-??-??.json")):
            try:
                report = Report.model_validate_json(path.read_bytes())
            except ValidationError:
                log.warning("%s is not a report that this release can read, so its excerpts stay.", path)
                continue
            kept = {
                part: [one for one in getattr(report, part) if not unwanted(report, one)]
                for part in ("worst", "caught")
            }
            if (cleared := report.model_copy(update=kept)) != report:
                self.write(cleared)
