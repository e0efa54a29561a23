"""Has the engine compute personas' prompts at the start and after a swap, so that no reply waits for that."""

from bot.messages import Place
from bot.personas.library import cast_at, character_of, persona_of
from bot.personas.placeholders import USER
from bot.services import Services
from storage.store import Store

PERSONAS = 8  # those that most chats have chosen; any other is computed for its first reply
NOWHERE = Place("", private=False)  # where the default persona speaks


async def warm(services: Services, place: Place = NOWHERE, *, others: bool = False) -> None:
    """The personas that speak in `place`, and then the `others` that are in use."""
    try:
        for persona_id in await services.db.read(_in_use, place, others):
            engine, version = await services.db.read(
                lambda store, one: (services.engine_name(store), store.personas.latest(one)), persona_id
            )
            persona = persona_of(version)
            await services.engines.prepare(
                engine, character_of(version), "" if USER in persona.greeting else persona.greeting
            )
    except Exception as error:  # the first reply will try again, and apologise if it must
        services.health.alert("preparing a persona", error)


def _in_use(store: Store, place: Place, others: bool) -> list[int]:
    chosen = store.chats.most_chosen(PERSONAS) if others else []
    return list(dict.fromkeys([*(one.persona_id for one in cast_at(store, place)), *chosen]))
