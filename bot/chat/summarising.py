"""Has the writer fold what leaves a conversation's history into its summary, while nobody waits."""

from bot.chat import caps
from bot.chat.transcript import as_turns
from bot.chat.turns import Exchange
from bot.services import Services
from storage.repositories.conversations import HISTORY_BLOCK_MESSAGES, Message
from storage.repositories.summaries import StoredSummary
from storage.store import Store

# At most. A summary that had to go is written anew from this many; the search still finds what is older.
FOLDED_MESSAGES = 3 * HISTORY_BLOCK_MESSAGES
PATIENCE_SECONDS = 600


def is_summarised(services: Services, exchange: Exchange) -> bool:
    """A small model's summary would be mostly its own invention, and would keep the next turn waiting."""
    engine = services.settings.engines[exchange.request.engine]
    return exchange.history_start > 0 and engine.recall and engine.profile == "plain"


async def summarise(services: Services, exchange: Exchange) -> None:
    conversation, until = exchange.prompt.conversation_id, exchange.history_start

    def sources(store: Store) -> tuple[StoredSummary | None, list[Message]]:
        earlier = store.summaries.of(conversation)
        start = max(until - FOLDED_MESSAGES, earlier.until) if earlier else until - FOLDED_MESSAGES
        return earlier, store.conversations.to_summarise(conversation, start, until)

    earlier, messages = await services.db.read(sources)
    if not messages:
        return
    turns = as_turns(messages, exchange.zone)
    async with services.in_flight.turn(conversation, [], PATIENCE_SECONDS):
        written = await services.engines.summarise(exchange.request.engine, earlier.text if earlier else "", turns)

    def save(store: Store) -> None:
        """Not if anything that it was written from has changed meanwhile."""
        owed = caps.charges(services.settings, exchange.burst.last.sender, written.usage)
        caps.charge(store, caps.today(services.settings), owed)
        if sources(store) == (earlier, messages):
            oldest = min(one.created_at for one in (earlier, *messages) if one)
            store.summaries.save(conversation, StoredSummary(until, oldest, written.text))

    await services.db.write(save)
