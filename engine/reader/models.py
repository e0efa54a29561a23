"""The models that read. Each is loaded when first used, on the worker's thread."""

import logging
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from engine.errors import EngineError
from engine.loading.capacity import place_for_readers
from engine.loading.devices import Placement, place, unused_accelerator
from engine.loading.hub import locate
from engine.reader.embedder import Embedder
from engine.reader.judge.conflicts import ConflictFinder
from engine.reader.judge.large import LargeJudge
from engine.reader.judge.scorer import Scorer
from engine.reader.judge.version import ADAPTER_FILE, Thresholds, judge_folder, large_model
from engine.reader.nli import GENERAL_MODEL, Nli
from engine.reader.reader import SHIPPED, Reader
from engine.reader.voice import VoiceReader
from engine.settings import HostSettings

log = logging.getLogger(__name__)

# It shares neither weights nor tuning with the judge, so it can see what the guard let through. Untuned, it calls
# most unrelated statements contradictions, hence its far stricter thresholds.
SECOND_MODEL = "cross-encoder/nli-MiniLM2-L6-H768"
SECOND_THRESHOLDS = Thresholds(relevance=0.45, fact=0.9, earlier=0.9)


class Models:
    def __init__(self, settings: HostSettings, large_folder: Path | None = None) -> None:
        self._large_folder = large_folder
        self.placement = place(settings.device)
        self._is_placed_by_hand = settings.device != "auto"
        if settings.device == "auto" and (advice := unused_accelerator()):
            log.warning("%s", advice)
        self._judge_folder = judge_folder(settings.judge)
        self._reader_file = Path(settings.reader).expanduser() if settings.reader else SHIPPED

    @cached_property
    def readers_placement(self) -> Placement:
        return self.placement if self._is_placed_by_hand else place_for_readers(self.placement)

    @cached_property
    def embedder(self) -> Embedder:
        return Embedder(self.readers_placement)

    @cached_property
    def reader(self) -> Reader:
        return Reader(self.judge, self.readers_placement, self._reader_file)

    @cached_property
    def voice(self) -> VoiceReader:
        return VoiceReader(self.embedder)

    @cached_property
    def judge(self) -> ConflictFinder:
        thresholds = Thresholds.load(self._judge_folder)
        nli = Nli(GENERAL_MODEL, self.readers_placement, self._judge_folder / ADAPTER_FILE)
        return ConflictFinder(self.embedder, nli, thresholds)

    @cached_property
    def general(self) -> Nli:
        return Nli(GENERAL_MODEL, self.readers_placement)

    @cached_property
    def second(self) -> ConflictFinder:
        return ConflictFinder(self.embedder, Nli(SECOND_MODEL, self.readers_placement), SECOND_THRESHOLDS)

    @cached_property
    def large(self) -> LargeJudge | None:
        folder = self._large_folder
        return LargeJudge.load(folder, self.judge, self.reader, self.readers_placement) if folder else None

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.judge, self.general, self.large or self.second)

    def download_for_scoring(self) -> None:
        """On any thread, so that no reply waits for it."""
        if not self._large_folder:
            locate(SECOND_MODEL)
            return
        name = large_model(self._large_folder)
        try:
            locate(name)
        except EngineError as error:
            raise EngineError(
                f'The large judge, "{name}", would not download. Check your connection to huggingface.co, or set '
                'large_judge = "never" under [engine].'
            ) from error

    def forget(self, conversations: Collection[int] | None = None) -> None:
        if "embedder" in vars(self):
            self.embedder.forget(conversations)
