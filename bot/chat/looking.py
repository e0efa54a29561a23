"""Finds out what a picture shows: by the model server if it can see, or else on this machine."""

import base64
from dataclasses import dataclass

from bot.chat import caps
from bot.services import Services
from engine.errors import EngineError
from engine.senses.programs import converted
from engine.text import is_finished, sentences

DESCRIPTION_CHARACTERS = 500


@dataclass(frozen=True)
class Sight:
    description: str = ""  # empty if nothing could see it
    picture: str = ""  # for the engine, if that has seen it


async def look_at(services: Services, file: bytes, sender: str | None) -> Sight:
    """Raises MediaError if the file is no good."""
    picture = base64.b64encode(jpeg := await converted("jpeg", file)).decode()
    engine = (await services.db.read(caps.within_caps, services, sender)).engine
    try:
        if engine and services.settings.media.to_servers:
            written = await services.engines.describe(engine, picture)
            if owed := caps.charges(services.settings, sender, written.usage):
                await services.db.write(caps.charge, caps.today(services.settings), owed)
            if written.text:
                return Sight(_in_brief(written.text), picture)
        return Sight(_in_brief(await services.senses.description(jpeg)))
    except EngineError as error:
        services.health.alert("describing a picture", error)
        return Sight()


def _in_brief(description: str) -> str:
    """Without an unfinished end."""
    *earlier, last = sentences(description[:DESCRIPTION_CHARACTERS]) or [""]
    return " ".join([*earlier, *[last] * (is_finished(last) or not earlier)])
