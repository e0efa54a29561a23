"""The session manager: takes each chat's waiting messages through their turns, one at a time."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import replace

from bot.chat import caps
from bot.chat.admission import BUSY, TOO_FAST
from bot.chat.aftermath import Cost, cue_the_rest, finish_exchange
from bot.chat.bursts import Burst, next_burst
from bot.chat.cast import who_answers, whom_it_asks
from bot.chat.intents import I_AM_A_BOT, asks_if_it_is_a_bot, has_been_read
from bot.chat.pace import Pace
from bot.chat.parts import in_play
from bot.chat.perceiving import Perceiving
from bot.chat.streaming import streaming, withdraw_preview
from bot.chat.summarising import is_summarised, summarise
from bot.chat.turns import Exchange, begin_exchange, foresee
from bot.errors import UserError
from bot.messages import Incoming, Outgoing, Place
from bot.ops.health import ENGINE, INBOX
from bot.ops.in_flight import HANG_ATTEMPTS, StoppedError
from bot.ops.lanes import Lanes
from bot.personas.library import cast_ids
from bot.platforms.protocol import Platform
from bot.services import Services
from engine.api import Found, Reply, ReplyRequest, Usage
from engine.errors import BusyError, DeclinedError, EngineError, SilenceError
from storage.repositories.queues import Settled
from storage.store import Store

# An indicator that lands after a quick answer, such as "I'm busy", would stay on for five seconds.
TYPING_AFTER_SECONDS = 0.3
TYPING_EVERY_SECONDS = 4
TURN_TIMEOUT_SECONDS = 300
# In a group the bot waits for a pause this long, so that a burst of messages is answered once.
BURST_PAUSE_SECONDS = 1.0
BURST_PAUSES = 4
# So it does in private for a message that arrives this late, since the rest of a backlog is about to follow.
LATE_SECONDS = 3.0
# A turn that the bot keeps stopping in is given up: after three hangs, or more deaths, which seldom are its fault.
# The last attempts run alone, to spare the turns that were merely in flight beside it.
ATTEMPTS = 3 * HANG_ATTEMPTS
LAST_ATTEMPTS = 2 * HANG_ATTEMPTS
# A bot leaves a turn to the others for one to two times this, by how full its hands are. They look five times a second.
GIVE_WAY_SECONDS = 0.6
ANTICIPATE_SECONDS = 2.0  # to hand the engine its idle work

APOLOGY = "Sorry, I couldn't come up with a reply just now. Please try again."
DECLINED = (
    "Out of character: the model behind this character declined to answer that. "
    "/undo takes your message back, so that the chat can go another way."
)
NOTHING_TO_ADD = "The character has nothing to add to that."
TEXT_ONLY = "I take text, pictures and voice notes, so you'll have to put that into words."


class Sessions:
    def __init__(self, services: Services, perceiving: Perceiving) -> None:
        self._services, self._perceiving = services, perceiving
        self._db = services.db
        step = self._share_next_turn if self._db.backend.shared else self._next_turn
        self.lanes = Lanes(step, services.health, INBOX)
        self.summaries = Lanes(self._summarise, services.health, "summaries")
        self._unsummarised: dict[str, Exchange] = {}  # the latest of each conversation
        self._pace = Pace(services.settings.limits)
        self._last_attempt = asyncio.Lock()
        self._taken = 0  # turns that it holds beside other bots

    async def _share_next_turn(self, chat: str) -> bool:
        """Beside other bots, it takes at once the turns that fall to it, and others if nobody has taken them soon."""
        engine = self._services.settings.engine
        is_anothers = self._services.platforms[
            chat.partition(":")[0]
        ].any_bot_sends and self._db.locks.falls_to_another(chat)
        if is_anothers or (not engine.url and self._taken >= 2 * engine.batch_chats):
            await asyncio.sleep(GIVE_WAY_SECONDS * (1 + self._taken / engine.queue_turns))
        if self._taken >= engine.queue_turns:
            return False
        self._taken += 1
        try:
            async with self._db.locks.if_free(f"turn {chat}") as ours:
                goes_on = ours and await self._next_turn(chat)
                while goes_on and self._perceiving.has_pictures_of(chat):  # which no other bot has seen
                    goes_on = await self._next_turn(chat)
                return goes_on
        finally:
            self._taken -= 1

    async def _next_turn(self, chat: str) -> bool:
        """Whether the chat may have more to do. A message that arrives meanwhile wakes the lane by itself."""
        withdrawn, found = await self._db.write_in([chat], self._look, chat)
        if withdrawn:
            self._services.courier.lanes.wake(chat)
        if isinstance(found, Exchange):
            return await self._answer(found)
        if not (burst := found and await self._gather(found)):
            return False
        if burst.attempts >= ATTEMPTS:
            await self._give_up(burst.most_tried())
        elif burst.awaits_perceiving:
            async with self._typing(burst.last.place):
                await self._perceiving.perceive(burst)
        elif plain := await self._db.read(self._plain_answer, burst):
            await self._say(*plain, "answered")
        else:
            speakers = await self._speakers(burst)
            async with self._last_attempt if burst.attempts >= LAST_ATTEMPTS else nullcontext():
                if exchange := await self._db.write_in([chat], self._begin, burst, speakers):
                    await self._answer(exchange)
        return True

    def _look(self, store: Store, chat: str) -> tuple[bool, Exchange | Burst | None]:
        """Whether a preview was withdrawn, and what waits. To save a transaction, a turn that can begin does."""
        burst = next_burst(store, chat)
        withdrawn = (not burst or self._previews_stay(burst.last.place)) and withdraw_preview(store, chat)
        if not burst or (self._db.backend.shared and not self._platform(burst.last.place).serves(burst.last.place)):
            return withdrawn, None
        if burst.attempts or burst.awaits_perceiving or _may_go_on(burst):
            return withdrawn, burst
        if not all(map(has_been_read, _texts(store, burst).values())):  # no write is to wait for a model
            return withdrawn, burst
        if self._plain_answer(store, burst) or _needs_casting(store, burst):
            return withdrawn, burst
        return withdrawn, begin_exchange(store, burst, self._services) or burst

    async def _gather(self, burst: Burst) -> Burst | None:
        chat = burst.last.place.chat
        for _ in range(BURST_PAUSES if _may_go_on(burst) else 0):
            await self._read_ahead(burst)
            await asyncio.sleep(min(BURST_PAUSE_SECONDS, burst.received_at + BURST_PAUSE_SECONDS - time.time()))
            grown = await self._db.write_in([chat], next_burst, chat)
            if grown is None or grown.items == burst.items or not _may_go_on(grown):
                return grown
            burst = grown
        return burst

    async def _read_ahead(self, burst: Burst) -> None:
        """The engine reads the burst during the pause, since most often nothing follows."""
        has_time = time.time() < burst.received_at + BURST_PAUSE_SECONDS
        if has_time and not (burst.attempts or burst.awaits_perceiving) and any(map(in_play, burst.messages)):
            chat, speakers = burst.last.place.chat, await self._speakers(burst)
            await self._anticipate(await self._db.write_in([chat], foresee, burst, self._services, speakers))

    async def _speakers(self, burst: Burst) -> Sequence[int]:
        return await who_answers(self._services, burst) if await self._db.read(_needs_casting, burst) else ()

    def _begin(self, store: Store, burst: Burst, speakers: Sequence[int]) -> Exchange | None:
        """Not if it has changed meanwhile. The lane then looks again."""
        return begin_exchange(store, burst, self._services, speakers) if burst.is_unchanged(store) else None

    async def _answer(self, exchange: Exchange) -> bool:
        """Whether the chat may have more to do: other messages, or a preview to withdraw."""
        burst, health, started = exchange.burst, self._services.health, time.perf_counter()
        drafts: list[Usage] = []
        for chat in exchange.capping.mailed:
            self._services.courier.lanes.wake(chat)
        if not exchange.capping.engine:
            await self._say(burst, exchange.capping.notice, "refused")
            return True
        if not self._pace.allows(burst.last):
            await self._say(burst, TOO_FAST * self._pace.owes_notice(burst.last), "refused")
            return True
        try:
            reply = await self._reply(exchange, drafts)
        except StoppedError:  # if its messages still wait, they get another turn, and this one is not held against them
            await self._db.write(lambda store: store.inbox.add_attempts([item.id for item in burst.items], -1))
        except BusyError:
            await self._say(burst, BUSY, "refused")
        except DeclinedError as error:
            health.record("replies", error)
            await self._say(burst, DECLINED, "failed", exchange)
        except SilenceError as error:  # the engine works, so this is no outage
            if not exchange.cue.begun:
                health.record("replies", error)
            await self._say(burst, NOTHING_TO_ADD if exchange.cue.begun else APOLOGY, "failed", exchange)
        except Exception as error:
            health.down(ENGINE, (health.alert if isinstance(error, EngineError) else health.record)("replies", error))
            await self._say(burst, APOLOGY, "failed")
        else:
            cost, place = Cost(time.perf_counter() - started, drafts), burst.last.place
            health.replied(reply.outcome, cost.seconds, reply.trouble)
            may_banter = exchange.castmates and exchange.cue.banter and not exchange.cue.then
            asked = await whom_it_asks(reply.text, exchange.castmates) if may_banter else ()
            done = await self._db.write_in([place.chat], finish_exchange, exchange, reply, cost, self._services, asked)
            self._services.courier.lanes.wake(done.chat if done else place.chat)
            await self._anticipate(done.ahead if done else ())
            if done and not reply.stand_in and is_summarised(self._services, exchange):
                self._unsummarised[key := str(exchange.prompt.conversation_id)] = exchange
                self.summaries.wake(key)
            return not done or done.goes_on or burst.followed
        return True

    async def _anticipate(self, requests: Sequence[ReplyRequest]) -> None:
        for request in requests:
            with suppress(TimeoutError, EngineError):
                await asyncio.wait_for(self._services.engines.anticipate(request), ANTICIPATE_SECONDS)

    async def _give_up(self, burst: Burst) -> None:
        """Left in the history, it would do the same to the chat's next turn."""
        last, stored = burst.last, [item.message_id for item in burst.items if item.message_id]
        await self._db.write(_undo, stored)
        await self._say(burst, APOLOGY, "failed")
        cause = (
            f"The bot kept hanging or dying while it answered a message from {last.sender} in "
            f"{last.place.chat}, and has given up on it. If it happens again, /block {last.sender} stops them."
        )
        self._services.health.alert("a turn", UserError(cause))

    def _plain_answer(self, store: Store, burst: Burst) -> tuple[Burst, str] | None:
        """An answer that must not come from the character, with the messages that it settles. The rest still wait."""
        texts = _texts(store, burst)
        asking = [message for message, text in texts.items() if asks_if_it_is_a_bot(text)]
        if asking and store.chats.manner(burst.last.place.chat).role_play:
            asking = [message for message in asking if asks_if_it_is_a_bot(texts[message], role_play=True)]
        if asking:
            return burst.only(asking.__contains__), I_AM_A_BOT
        return None if burst.last.cue or any(map(in_play, burst.messages)) else (burst, TEXT_ONLY)

    async def _reply(self, exchange: Exchange, drafts: list[Usage]) -> Reply:
        """Nothing is awaited between the reading of the history and `in_flight`, or a /forget could slip in there."""
        services, request, asked = self._services, exchange.request, exchange.burst.last
        items = [item.id for item in exchange.burst.items]

        def spend(usage: Usage) -> None:
            if drafts and not usage.is_check:
                self._pace.count_redraw(asked)
            drafts.append(usage)

        # Another version must not overwrite the reply until it is whole.
        previews = nullcontext() if exchange.cue.redo else streaming(services, exchange.envelope)
        async with self._typing(asked.place), previews as show:
            try:
                async with services.in_flight.turn(request.conversation, items, TURN_TIMEOUT_SECONDS):
                    await self._pace.room_in_chat(asked)
                    found, pictures = await self._found(exchange), self._perceiving.take_pictures(exchange.burst)
                    return await services.engines.reply(replace(request, found=found, pictures=pictures), show, spend)
            except TimeoutError:
                raise EngineError(f"The engine {request.engine} gave no reply in time.") from None
            finally:
                if owed := caps.charges(services.settings, asked.sender, drafts):
                    await self._db.write(caps.charge, caps.today(services.settings), owed)

    async def _found(self, exchange: Exchange) -> tuple[Found, ...]:
        """A reply that lacks the distant past is better than none."""
        services = self._services
        if not services.settings.engines[exchange.request.engine].recall:
            return ()
        try:
            return await services.search.found_for(exchange.prompt, exchange.zone, time.time())
        except EngineError as error:
            services.health.record("searching a conversation", error)
            return ()

    async def _summarise(self, conversation: str) -> bool:
        try:
            if exchange := self._unsummarised.pop(conversation, None):
                await summarise(self._services, exchange)
        except StoppedError:
            pass
        except (EngineError, TimeoutError) as error:  # the next turn asks again
            self._services.health.record("summarising", error)
        return False

    async def _say(self, burst: Burst, text: str, state: Settled, passing_on: Exchange | None = None) -> None:
        last, courier = burst.last, self._services.courier

        def settle(store: Store) -> None:
            if burst.settle(store, state):
                store.inbox.mark_plain(burst.items[-1].id, state == "answered")
                if text:
                    courier.post(store, Outgoing(last.place, text, last.message_id), last.sender)
                if passing_on:
                    cue_the_rest(store, passing_on, last.place)

        await self._db.write_in([last.place.chat], settle)
        courier.lanes.wake(last.place.chat)

    def _platform(self, place: Place) -> Platform:
        return self._services.platforms[place.platform]

    def _previews_stay(self, place: Place) -> bool:
        return self._platform(place).previews_in(place).stays

    @asynccontextmanager
    async def _typing(self, place: Place) -> AsyncIterator[None]:
        async def keep_typing() -> None:
            await asyncio.sleep(TYPING_AFTER_SECONDS)
            while True:
                await self._platform(place).show_typing(place)
                await asyncio.sleep(TYPING_EVERY_SECONDS)

        task = asyncio.create_task(keep_typing())
        try:
            yield
        finally:
            task.cancel()


def _may_go_on(burst: Burst) -> bool:
    is_late = burst.received_at - burst.last.sent_at >= LATE_SECONDS
    return not burst.last.cue and bool(is_late or burst.last.album or not burst.last.place.private)


def _texts(store: Store, burst: Burst) -> dict[Incoming, str]:
    """What people said in it. A cue's message may have been edited since it was let through."""
    if not burst.last.cue:
        return {message: message.text for message in burst.messages}
    prompt = store.conversations.message(burst.last.cue.prompt)
    return {burst.last: prompt.text} if prompt and not prompt.is_castmates else {}


def _needs_casting(store: Store, burst: Burst) -> bool:
    return not burst.last.cue and len(cast_ids(store, burst.last.place)) > 1


def _undo(store: Store, messages: Sequence[int]) -> None:
    store.lines.undo([message.line for message in map(store.conversations.message, messages) if message])
