"""The models that read. Each is loaded when first used, on the worker's thread."""

import logging
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from engine.loading.capacity import place_for_readers
from engine.loading.devices import Placement, place, unused_accelerator
from engine.reader.choice import reader_file
from engine.reader.embedder import Embedder
from engine.reader.judge.conflicts import ConflictFinder
from engine.reader.judge.version import ADAPTER_FILE, Thresholds, judge_folder
from engine.reader.nli import GENERAL_MODEL, Nli
from engine.reader.reader import Reader
from engine.reader.search_embedder import SearchEmbedder
from engine.settings import EngineSettings, HostSettings

log = logging.getLogger(__name__)


class Models:
    def __init__(self, settings: HostSettings) -> None:
        self._settings, self.placement = settings, place(settings.device)
        if settings.device == "auto" and (advice := unused_accelerator()):
            log.warning("%s", advice)
        self._readers: dict[Path, Reader] = {}

    @cached_property
    def readers_placement(self) -> Placement:
        return place_for_readers(self.placement) if self._settings.device == "auto" else self.placement

    @cached_property
    def embedder(self) -> Embedder:
        return Embedder(self.readers_placement)

    @cached_property
    def search_embedder(self) -> SearchEmbedder:
        return SearchEmbedder(self.readers_placement)

    def reader_for(self, engine: EngineSettings) -> Reader:
        if (file := reader_file(self._settings, engine)) not in self._readers:
            self._readers[file] = Reader(file, self.readers_placement, self._settings.cache_megabytes * 2**19)
        return self._readers[file]

    @cached_property
    def general(self) -> Nli:
        return Nli(GENERAL_MODEL, self.readers_placement)

    @cached_property
    def judge(self) -> ConflictFinder:
        thresholds = Thresholds.load(folder := judge_folder(self._settings.judge))
        return ConflictFinder(self.embedder, self.general.adapted(folder / ADAPTER_FILE), thresholds)

    def forget(self, conversations: Collection[int] | None = None) -> None:
        if "embedder" in vars(self):
            self.embedder.forget(conversations)
        for reader in self._readers.values():
            reader.forget()
