"""All that the bot sees of them. Importing it loads no torch."""

from functools import partial
from typing import TYPE_CHECKING

from engine.errors import MediaError
from engine.senses.programs import converted
from engine.senses.resting import Resting
from engine.settings import MediaSettings

if TYPE_CHECKING:
    from engine.loading.devices import Placement
    from engine.senses.describer import Describer
    from engine.senses.whisper import Whisper

NO_WORDS = "I couldn't make out any words in that voice note. Please try again, or write it."
DEAF = "I don't listen to voice notes, so you'll have to write that."


class Senses:
    def __init__(self, settings: MediaSettings, device: str) -> None:
        self._settings, self._device = settings, device
        self.ears: Resting[Whisper] = Resting(self._load_whisper)
        self.eyes: Resting[Describer] = Resting(self._load_describer)

    async def transcript(self, file: bytes) -> str:
        """A long note is heard a stretch at a time, between which other chats' notes get their turn."""
        if not self._settings.whisper:
            raise MediaError(DEAF)
        samples = await converted("samples", file)
        stretches = await self.ears.run(lambda whisper: whisper.stretches(samples))
        from engine.senses.whisper import Whisper

        heard = [await self.ears.run(partial(Whisper.words, sound=stretch)) for stretch in stretches]
        if not any(letter.isalnum() for letter in "".join(heard)):
            raise MediaError(NO_WORDS)
        return " ".join(" ".join(words or "…" for words in heard).split())

    async def description(self, jpeg: bytes) -> str:
        """Empty if no describer is set."""
        return await self.eyes.run(lambda describer: describer.describe(jpeg)) if self._settings.describer else ""

    def _load_whisper(self) -> "Whisper":
        from engine.senses.whisper import Whisper

        return Whisper(self._settings.whisper, self._placement())

    def _load_describer(self) -> "Describer":
        from engine.senses.describer import Describer

        return Describer(self._settings.describer, self._placement())

    def _placement(self) -> "Placement":
        from engine.loading.capacity import place_for_readers
        from engine.loading.devices import place

        return place_for_readers(place(self._device))
