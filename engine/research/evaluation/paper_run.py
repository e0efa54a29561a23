"""`staytrue eval dnli`, `personachat` and `empathetic`: puts items to a speaker under each method."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from engine.api import Character, ScoreRequest
from engine.prompt.messages import OPENING
from engine.reader.judge.conflicts import Case, case_of, sources_of
from engine.reader.judge.version import judge_folder, judge_version
from engine.reader.scorer import consistency, utterance_entailment
from engine.research.evaluation.items import Item
from engine.research.evaluation.latent_use import latent_use
from engine.research.evaluation.methods import Method
from engine.research.journal import Journal, identity, weights_stamp
from engine.research.lone_speaker import LoneSpeaker
from engine.research.ranking import Candidates, with_nli
from engine.s1.batcher import Batcher
from engine.s1.distractors.bundled import other_histories
from engine.s1.distractors.choosing import selector_named
from engine.s1.distractors.selectors import Choice, select
from engine.scene import Scene
from engine.settings import EngineSettings, HostSettings
from engine.speakers.ua_cvae import UaCvaeSpeaker

ITEMS_AT_ONCE = 10

Row = dict[str, Any]


class PaperRun:
    def __init__(self, shared: HostSettings, settings: EngineSettings, out: Path) -> None:
        self._lone = lone = LoneSpeaker(shared, settings)
        self._settings, self._models = lone.settings, lone.models
        judge = judge_version(judge_folder(shared.judge))
        name = identity(self._settings, weights_stamp(settings), judge, lone.placement)
        self._journal = Journal(out / f"{settings.kind}-{name[:12]}.jsonl")

    def ranked(self, items: Sequence[Item], methods: Mapping[str, Method]) -> dict[str, list[Row]]:
        """For each method and item: the candidate that came first, and the true reply's loss and length."""
        keys = [{method: identity("ranked", item, method) for method in methods.values()} for item in items]
        waiting = [(item, own) for item, own in zip(items, keys, strict=True) if not all(map(self._has, own.values()))]
        rivalled = (item for item, own in waiting if any("rivals" in self._distractors(item, one) for one in own))
        self._lone.write_rivals(fact for item in rivalled for fact in item.facts)
        for item, own in tqdm(waiting, "Ranking", len(items), initial=len(items) - len(waiting), mininterval=2):
            candidates = Candidates(self._lone.speaker, item.candidates, item.seed)
            for method, row in self._rank(item, candidates, [one for one in own if not self._has(own[one])]).items():
                self._journal[own[method]] = row
        return {name: [self._journal[own[method]] for own in keys] for name, method in methods.items()}

    def written(self, items: Sequence[Item], method: Method, *, on_persona: bool) -> list[Row]:
        """Each item's reply, with its UE and C. C is against the persona, or else the speaker's own earlier turns."""

        def write(some: Sequence[Item]) -> list[Row]:
            replies = asyncio.run(self._replies(some, [self._worlds(item, method) for item in some], method))
            requests = [
                ScoreRequest(Character("", item.facts), item.history, text)
                for item, text in zip(some, replies, strict=True)
            ]
            cases = [_case(*one, on_persona=on_persona) for one in zip(some, replies, strict=True)]
            ue, c = utterance_entailment(self._models.general, requests), consistency(self._models.judge, cases)
            truths = [replace(one, reply=item.candidates[0]) for one, item in zip(requests, some, strict=True)]
            true_ue = utterance_entailment(self._models.general, truths)
            return [
                {"reply": text, "ue": ue[index][0], "true_ue": true_ue[index][0], "c": c[index]}
                for index, text in enumerate(replies)
            ]

        return self._in_batches("Writing", items, (method, on_persona), write)

    def latents(self, items: Sequence[Item]) -> list[Row]:
        """The rows are empty for a speaker that has no latent."""
        if self._settings.kind != "ua-cvae" or not isinstance(speaker := self._lone.speaker, UaCvaeSpeaker):
            return [{} for _ in items]
        return self._in_batches("Shuffling z", items, (), lambda some: latent_use(speaker.model, some))

    def _rank(self, item: Item, candidates: Candidates, methods: Sequence[Method]) -> dict[Method, Row]:
        plain = {
            one: candidates.scores(self._worlds(item, one), one.alpha, one.beta, one.prior)
            for one in dict.fromkeys(replace(method, nli=False) for method in methods)
        }
        cases = [_case(item, reply, on_persona=True) for reply in item.candidates]
        conflicts = self._models.judge.worst(cases) if any(method.nli for method in methods) else []
        rows, tokens = {}, candidates.lengths[0]
        for method in methods:
            scores = plain[replace(method, nli=False)]
            final = with_nli(scores, [one.probability for one in conflicts]) if method.nli else scores
            first = max(reversed(range(len(final))), key=final.__getitem__)  # a tie is no hit
            rows[method] = {"first": first, "loss": -scores[0] * tokens, "tokens": tokens}
        return rows

    async def _replies(self, items: Sequence[Item], worlds: Sequence[list[Scene]], method: Method) -> list[str]:
        batcher = Batcher(self._lone.speaker, self._lone.worker, ITEMS_AT_ONCE)
        update = {"alpha": method.alpha, "beta": method.beta, "prior_update": method.prior}
        settings = self._settings.model_copy(update=update)
        drafts = [batcher.draft(own, settings, item.seed) for item, own in zip(items, worlds, strict=True)]
        return [draft.text for draft in await asyncio.gather(*drafts)]

    def _worlds(self, item: Item, method: Method) -> list[Scene]:
        own, count = item.context(), method.worlds - 1
        if self._settings.kind == "chat" and own.history[0].own:
            own = replace(own, history=(OPENING, *own.history))
        if method.on_context:
            return [own, *(replace(own, history=other) for other in other_histories(own.history, item.seed, count))]
        return [own, *(self._lone.world(own, choice) for choice in self._distractors(item, method))]

    def _distractors(self, item: Item, method: Method) -> list[Choice]:
        selector = selector_named(method.selector, self._settings.distractor_memory, self._models)
        return select(selector, item.facts, item.history, item.seed, method.worlds - 1)

    def _in_batches(
        self, title: str, items: Sequence[Item], settings: object, work: Callable[[Sequence[Item]], list[Row]]
    ) -> list[Row]:
        batches = [items[start : start + ITEMS_AT_ONCE] for start in range(0, len(items), ITEMS_AT_ONCE)]
        keyed = [(identity(title, settings, some), some) for some in batches]
        done = sum(len(some) for key, some in keyed if self._has(key))
        with tqdm(desc=title, total=len(items), initial=done, mininterval=2) as progress:
            for key, some in keyed:
                if not self._has(key):
                    self._journal[key] = work(some)
                    progress.update(len(some))
        return [row for key, _ in keyed for row in self._journal[key]]

    def _has(self, key: str) -> bool:
        return key in self._journal


def _case(item: Item, reply: str, *, on_persona: bool) -> Case:
    sources = sources_of(item.facts) if on_persona else sources_of((), item.history)
    return Case(sources, case_of((), item.history[-1:], reply).statements)
