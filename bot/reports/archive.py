"""The folder of written reports. They hold no chat text, so nothing in them ever has to be forgotten."""

import logging
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from zoneinfo import ZoneInfo

from pydantic import ValidationError

from bot.reports.days import DAY, start_of
from bot.reports.model import Report
from bot.reports.page import render_page
from engine.files import partial_of, replacing
from storage.backends.sqlite import PRIVATE_FILE

log = logging.getLogger(__name__)

_DATE = "????-??-??"


def write_report(report: Report, folder: Path) -> Path:
    """Returns the page. Cut short, it leaves no page beside JSON that says something else."""
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    page, data = folder / f"{report.date}.html", folder / f"{report.date}.json"
    with replacing(page, PRIVATE_FILE) as new_page, replacing(data, PRIVATE_FILE) as new_data:
        new_page.write_text(render_page(report), encoding="utf-8")
        new_data.write_text(report.model_dump_json(indent=2), encoding="utf-8")
        page.unlink(missing_ok=True)
    return page


@dataclass(frozen=True)
class Archive:
    folder: Path

    def write(self, report: Report) -> Path:
        return write_report(report.without_chat_text(), self.folder)

    def nightly(self, day: date, zone: ZoneInfo) -> Report | None:
        """The report that the owners were given on that date, as opposed to one that somebody asked for."""
        try:
            report = _read(file := self.folder / f"{day}.json")
        except OSError:
            return None
        if report and report.nightly is None:
            return report if file.stat().st_mtime >= start_of(day + DAY, zone) else None
        return report if report and report.nightly else None

    def upgrade(self, zone: ZoneInfo) -> None:
        """Takes the exchanges out of what earlier releases wrote. The database has them, and every figure too."""
        files = (file for ending in (".json", ".html") for file in self.folder.glob(_DATE + ending))
        for data in sorted({file.with_suffix(".json") for file in files}):
            report = _read(data)
            if report and report.quotes_chats:
                self.write(report.model_copy(update={"nightly": bool(self.nightly(report.date, zone))}))
            elif not report:
                for file in filter(_quotes_a_chat, (data, data.with_suffix(".html"))):
                    file.unlink()
                    log.warning("%s is deleted, since it quotes chats and cannot be written again without them.", file)
        for file in filter(_quotes_a_chat, self.folder.glob(partial_of(Path(f"{_DATE}.*")).name)):
            file.unlink()


def _read(file: Path) -> Report | None:
    try:
        return Report.model_validate_json(file.read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


def _quotes_a_chat(file: Path) -> bool:
    return file.exists() and any(mark in file.read_bytes() for mark in (b"<dd", b'"message":'))
