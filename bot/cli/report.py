import asyncio
from pathlib import Path

import click

from bot.app import engines_for, open_database
from bot.cli.options import FOLDER, config_option, current_config
from bot.reports.archive import Archive, write_report
from bot.reports.building import build_report
from bot.reports.clashes import find_clashes
from bot.reports.days import parse_day
from bot.reports.page import summary
from bot.reports.scoring import score_pending
from bot.services import Services


@click.command("report")
@click.option("--date", "typed", metavar="YYYY-MM-DD", help="A local date. By default, today.")
@click.option("--out", type=FOLDER, help="Write it here, with its exchanges. The copy in reports/ quotes no chat.")
@click.option("--rescore", is_flag=True, help="First score again whatever another version of the judge scored.")
@config_option
def command(typed: str | None, out: Path | None, rescore: bool) -> None:
    """Score what is pending, and write DATE.html and DATE.json."""
    config = current_config()
    settings = config.settings
    day = parse_day(typed, settings.reports.zone)
    with open_database(config) as db:
        asyncio.run(_score(Services(config, db, engines_for(config), {}), rescore))
        with db.snapshot() as store:
            report = build_report(store, day, settings.reports.zone, chat=None, quote_private=True)
    archive = Archive(config.reports_folder)
    report.nightly = bool(archive.nightly(day, settings.reports.zone))
    if out and out.resolve() != archive.folder.resolve():
        page = write_report(report, out)
    else:
        page = archive.write(report)
        click.echo("This copy quotes no chat. With --out FOLDER it has the exchanges too.", err=True)
    click.echo(f"{summary(report)}\n{page}")


async def _score(services: Services, rescore: bool) -> None:
    db, engines = services.db, services.engines
    if rescore:
        version = await engines.judge_version()
        await db.write(lambda store: store.replies.reopen_scores(version))
        click.echo("Scoring again, at a second or two a reply. If you stop it, the bot does the rest.", err=True)
    await score_pending(services)
    await find_clashes(db, engines)
