"""`staytrue eval probes`: puts the probes to the real engine."""

import json
import random
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from tqdm import tqdm

from engine.api import ReplyRequest
from engine.hosting.local import LocalEngines
from engine.loading.devices import place
from engine.measures import Measure
from engine.reader.nli import Nli
from engine.research.evaluation.probe_marks import MARKER, Answered, mark
from engine.research.evaluation.probes import EVERY_METHOD, Probe, load_probes
from engine.research.evaluation.scripts import ENGINE, Player, with_memories
from engine.research.journal import identity, weights_stamp
from engine.settings import EngineSettings, HostSettings

SHOWN = ("text", "outcome", "first_draft", "denied")


class ProbeRun:
    def __init__(
        self,
        shared: HostSettings,
        speaker: EngineSettings,
        which: str,
        limit: int | None,
        seed: int,
        out: Path | None,
    ) -> None:
        probes = load_probes(which)
        self._probes = random.Random(seed).sample(probes, limit) if limit and limit < len(probes) else probes
        self._shared = shared
        self._speaker = speaker.model_copy(update={"seed": seed})
        self._out = out

    @cached_property
    def _marker(self) -> Nli:
        return Nli(MARKER, place(self._shared.device))

    async def measure(self, method: str) -> list[Measure]:
        settings = self._speaker.model_copy(update=EVERY_METHOD[method])
        with TemporaryDirectory() as scratch, tqdm(total=len(self._probes), desc=method, mininterval=2) as progress:
            player = Player(self._shared, settings, self._out or Path(scratch))
            requests = [
                _request(player.engines, one, number, settings.recall) for number, one in enumerate(self._probes)
            ]
            replies = await player.replies(requests, progress.update)
        if self._out:
            rows = {
                number: {"message": probe.history[-1].text} | {key: getattr(reply, key) for key in SHOWN}
                for number, (probe, reply) in enumerate(zip(self._probes, replies, strict=True))
            }
            run = identity(settings, weights_stamp(settings), self._probes)[:8]
            (self._out / f"{method.lstrip('+')}-{run}.json").write_text(json.dumps(rows, indent=1), encoding="utf-8")
        answers = [
            Answered(probe, reply.text, reply.outcome) for probe, reply in zip(self._probes, replies, strict=True)
        ]
        return mark(answers, self._marker)


def _request(engine: LocalEngines, probe: Probe, number: int, remembers: bool) -> ReplyRequest:
    request = ReplyRequest(
        ENGINE, probe.character, probe.history, number, probe.history[-1].author, probe.kind == "group"
    )
    return with_memories(request, engine.models) if remembers else request
