import asyncio
from pathlib import Path

import click

from bot.actions import reports
from bot.actions.rights import OPERATOR
from bot.app import engines_for, open_database
from bot.cli.options import FOLDER, config_option, current_config
from bot.reports.archive import Archive, write_report
from bot.reports.days import parse_day
from bot.reports.page import summary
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
    if rescore:
        click.echo("Scoring again, at a second or two a reply. If you stop it, the bot does the rest.", err=True)
    with open_database(config) as db, asyncio.Runner() as runner:
        services = Services(config, db, engines_for(config), {})
        runner.run(reports.score_everything(services, OPERATOR, again=rescore))
        report = runner.run(reports.report(services, OPERATOR, day))
    archive = Archive(config.reports_folder)
    report.nightly = bool(archive.nightly(day, settings.reports.zone))
    if out and out.resolve() != archive.folder.resolve():
        page = write_report(report, out)
    else:
        page = archive.write(report)
        click.echo("This copy quotes no chat. With --out FOLDER it has the exchanges too.", err=True)
    click.echo(f"{summary(report)}\n{page}")
