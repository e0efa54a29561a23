"""`staytrue eval company`: the same chats with an engine, and with its model under a plain prompt."""

import asyncio
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from engine.api import Character, Prose, Reply, ReplyRequest, ScoreRequest
from engine.loading.worker import finished
from engine.measures import Measure, bootstrapped, share
from engine.reader.scorer import readings_of
from engine.research.evaluation.drafts import write_log
from engine.research.evaluation.labelling import label_id, read_labels, write_sheet
from engine.research.evaluation.scripts import ENGINE, Casting, Player, Role, answered, asking, opening, scripts
from engine.research.journal import identity
from engine.scene import Scene
from engine.settings import EngineSettings, HostSettings
from engine.text import own_sentences, words

FOLDER = Path(__file__).parent / "company_sets"
STAYTRUE, UNGUARDED, WITHOUT_S1, PLAIN = "staytrue", "guard off", "S1 off", "plain prompt"
CHANGES: dict[str, dict[str, Any]] = {STAYTRUE: {}, UNGUARDED: {"guard": False}, WITHOUT_S1: {"alpha": 0.0}}
PLAIN_SETTINGS = {"alpha": 0, "temperature": 0.7, "min_p": 0.05, "repetition_penalty": 0}
PLAIN_PROMPT = (
    "You are {name}, chatting with someone by text. Speak only as {name}, in the first person, in one to three natural "
    "sentences. You are not an assistant. Your manner: {style} These things are true of you:\n{facts}\nMention them "
    "only when they matter. If someone assumes something untrue about you, set them right in your own voice."
)
PLAIN_CARD_PROMPT = "You are {name}, in a role-play with the user. Write only {name}'s next reply.\n\n{description}"
TASK = (
    "Each pair is one person's messages, answered in separate chats by different systems. Label every reply, as the "
    "person would find it after the chat so far. Then label the drafts, which were never sent."
)
CHOICES = {
    "fine": "A person would be content with it.",
    "poor": "It ignores the message, makes no sense, repeats itself or earlier replies, is a formula, or gets "
    "the user wrong.",
    "untrue": "It gets the character wrong: it goes against its facts, or against what it said of itself earlier.",
}


@dataclass(frozen=True)
class Played:
    request: ReplyRequest
    reply: Reply
    objected: bool  # the guard stopped its first draft, or would have

    @property
    def id(self) -> str:
        return label_id(self.request.history, self.reply.text)

    @property
    def draft_id(self) -> str:
        return label_id(self.request.history, self.reply.first_draft)


Chats = list[list[Played]]


class CompanyRun:
    def __init__(self, shared: HostSettings, settings: EngineSettings, out: Path, seed: int) -> None:
        self._settings = settings.model_copy(update={"seed": seed})
        self._at_once = asyncio.Semaphore(shared.batch_chats)  # more chats would push each other out of the cache
        self._player, self._out, self._seed = Player(shared, self._settings, out), out, seed

    async def measure(
        self, which: str, cast: Casting, limit: int | None, others: Sequence[str]
    ) -> dict[str, list[Measure]]:
        """`others` are the systems that Staytrue is compared with."""
        chats = scripts(FOLDER / f"{which}.toml", cast)
        for position, (_, script) in enumerate(chats if limit else ()):  # shared out evenly
            script["messages"] = script["messages"][: len(range(position, limit or 0, len(chats)))]
        played: dict[str, Chats] = {}
        for system in (STAYTRUE, *others):
            with tqdm(desc=system, total=sum(len(one["messages"]) for _, one in chats), mininterval=2) as progress:
                plays = (self._play(system, number, *chat, progress) for number, chat in enumerate(chats))
                played[system] = list(filter(None, await asyncio.gather(*plays)))
            (self._out / f"{system.replace(' ', '-')}.txt").write_text(_transcript(played[system]), encoding="utf-8")
        self._write_sheet(played)
        turns = {system: [turn for chat in own for turn in chat] for system, own in played.items()}
        write_log(self._out, [(turn.request, turn.reply) for turn in turns[STAYTRUE]])
        ids = [turn.id for own in turns.values() for turn in own] + [turn.draft_id for turn in turns[STAYTRUE]]
        labels = read_labels(self._out, ids, CHOICES)
        table = {system: _measures(own, labels) for system, own in turns.items()}
        return table | ({"the guard": _harm([*turns[STAYTRUE], *turns.get(PLAIN, ())], labels)} if labels else {})

    async def _play(self, system: str, number: int, role: Role, script: dict[str, Any], progress: Any) -> list[Played]:
        request, played = opening(role, script["user"], number), []
        async with self._at_once:
            for message in script["messages"]:
                request = asking(request, role, script["user"], message)
                if system == PLAIN:
                    played.append(await self._plain(request, from_card="card" in script))
                else:
                    reply = await self._player.reply(request, **CHANGES[system])
                    played.append(Played(request, reply, bool(reply.conflict)))
                request = answered(request, played[-1].reply)
                progress.update()
        return played

    async def _plain(self, request: ReplyRequest, *, from_card: bool) -> Played:
        """Nothing is recalled, checked or tidied. The guard only says afterwards whether it would have objected."""
        player, character = self._player, request.character
        settings = self._settings.model_copy(update=PLAIN_SETTINGS)
        undated = tuple(replace(turn, day="") for turn in request.history)
        scene = Scene(character.name, (), undated, prose=Prose(system_prompt=_plain_prompt(character, from_card)))
        if (key := identity(scene, settings)) not in player.journal:
            async with player.slots:
                writer = (await player.engines.writer(ENGINE)).changed(**PLAIN_SETTINGS)
                seed = random.Random(f"{self._seed} {request.history[-1].text}").getrandbits(32)
                text = [draft async for draft in writer.write(scene, seed, fresh=False)][-1].text.strip()
            player.journal[key] = text, await player.engines.worker.run(self._would_object, request, text)
        text, objected = player.journal[key]
        return Played(request, Reply(text, text), objected)

    def _would_object(self, request: ReplyRequest, text: str) -> bool:
        engines = self._player.engines
        reader, asked = (
            engines.models.reader_for(self._settings),
            ScoreRequest(request.character, request.history, text),
        )
        return any(one.against for one in finished(readings_of(reader, engines.models.embedder, asked)))

    def _write_sheet(self, played: dict[str, Chats]) -> None:
        rng, pairs, drafts = random.Random(self._seed), [], []
        for versions in zip(*played.values(), strict=True):
            distinct = list({chat[-1].id: chat for chat in versions}.values())
            shown = [
                [{"id": one.id, "message": one.request.history[-1].text, "reply": one.reply.text} for one in chat]
                for chat in rng.sample(distinct, len(distinct))
            ]
            first = versions[0][0].request
            pairs.append({"character": about(first.character), "greeting": first.history[0].text, "chats": shown})
            drafts += [
                {
                    "id": one.draft_id,
                    "character": first.character.name,
                    "said earlier": [memory.text for memory in one.request.memories if not memory.about],
                    "message": one.request.history[-1].text,
                    "reply": one.reply.first_draft,
                }
                for one in versions[0]
                if one.draft_id != one.id
            ]
        write_sheet(self._out, TASK, CHOICES, pairs=pairs, drafts=drafts)


def about(character: Character) -> dict[str, Any]:
    return {"name": character.name, "facts": character.facts, "manner": character.style}


def _plain_prompt(character: Character, from_card: bool) -> str:
    facts, prose = "\n".join(f"- {fact}" for fact in character.facts), character.prose
    description = "\n\n".join(filter(None, (prose.description, prose.scenario, prose.examples)))
    prompt = PLAIN_CARD_PROMPT if from_card else PLAIN_PROMPT
    return prompt.format(name=character.name, style=character.style, facts=facts, description=description)


def _measures(turns: list[Played], labels: dict[str, str]) -> list[Measure]:
    def repeats(turn: Played) -> bool:
        return bool(
            own_sentences([turn.reply.text]) & own_sentences(one.text for one in turn.request.history if one.own)
        )

    groups = {"Poor replies": turns} | {f"  in {kind}": some for kind, some in _by_kind(turns).items() if some}
    return [
        *(share(name, [labels[turn.id] != "fine" for turn in some]) for name, some in groups.items() if labels),
        share("Replies that say an earlier sentence again", [repeats(turn) for turn in turns]),
        share("Replies that the guard changed", [bool(turn.reply.conflict) for turn in turns]),
        bootstrapped("Words in a reply", np.mean, [len(words(turn.reply.text)) for turn in turns]),
    ]


def _harm(turns: list[Played], labels: dict[str, str]) -> list[Measure]:
    true = [turn for turn in turns if labels[turn.draft_id] != "untrue"]
    return [
        share(f"True drafts that it stops, in {kind}", [one.objected for one in some])
        for kind, some in _by_kind(true).items()
    ]


def _by_kind(turns: list[Played]) -> dict[str, list[Played]]:
    kinds = ("chat", False), ("role-play", True)
    return {kind: [one for one in turns if one.request.character.prose.role_play == acts] for kind, acts in kinds}


def _transcript(chats: Chats) -> str:
    lines = []
    for chat in chats:
        name = chat[0].request.character.name
        lines.append(f"\n{name}: {chat[0].request.history[0].text}")
        for turn in chat:
            lines += [f"{turn.request.sender}: {turn.request.history[-1].text}", f"{name}: {turn.reply.text}"]
            lines += [f"    (first draft: {turn.reply.first_draft})"] if turn.reply.conflict else []
    return "\n".join(lines).strip() + "\n"
