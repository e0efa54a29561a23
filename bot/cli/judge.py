import asyncio
import json
from collections.abc import Iterator
from typing import Annotated, BinaryIO

import click
from pydantic import BaseModel, Field, ValidationError

from bot.cli.options import config_option, current_config
from bot.config.textfiles import decode
from bot.errors import UserError, explain
from bot.personas.model import MAX_FACTS, MAX_NAME_CHARACTERS
from engine.api import Character, Engines, ScoreRequest, alternating
from engine.hosting.local import LocalEngines
from engine.reader.judge import EARLIER_TURNS

MAX_LINE_BYTES = 2**20
BATCH_LINES = 32
PRINTED = ("c", "ue", "ue_pairs", "contradiction", "flagged", "against")


class _Line(BaseModel):
    persona: Annotated[list[str], Field(max_length=MAX_FACTS)]
    history: list[str]
    reply: str
    name: Annotated[str, Field(max_length=MAX_NAME_CHARACTERS)] = "a character"


@click.command("judge")
@click.argument("file", type=click.File("rb"))
@config_option
def command(file: BinaryIO) -> None:
    """Score any bot's log: JSON Lines of {"persona": [facts], "history": [turns], "reply": text}.

    The last turn of the history is the other person's. FILE may be - for standard input.
    """
    settings = current_config().settings
    requests = list(read_log(file))  # a bad line is named before any work is done
    asyncio.run(_score(LocalEngines(settings.engine, settings.engines), requests))


def read_log(file: BinaryIO) -> Iterator[ScoreRequest]:
    for number, raw in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), start=1):
        where = f"The log's line {number}"
        if len(raw) > MAX_LINE_BYTES:
            raise UserError(
                f"{where} is longer than {MAX_LINE_BYTES // 2**20} MB. Put each reply on a line of its own."
            )
        if not (text := decode(raw, where).strip()):
            continue
        try:
            line = _Line.model_validate_json(text)
        except ValidationError as error:
            raise UserError(f"{where}: {explain(error, _Line)} Each line needs persona, history and reply.") from None
        facts = tuple(fact for fact in line.persona if fact.strip())
        yield ScoreRequest(Character(line.name, facts), alternating(line.history[-2 * EARLIER_TURNS - 1 :]), line.reply)


async def _score(engines: Engines, requests: list[ScoreRequest]) -> None:
    for start in range(0, len(requests), BATCH_LINES):
        for score in await engines.score(requests[start : start + BATCH_LINES]):
            values = {key: getattr(score, key, None) for key in PRINTED}
            click.echo(
                json.dumps(values | ({"contradiction": round(score.contradiction, 4)} if score else {"flagged": False}))
            )
