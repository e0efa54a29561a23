"""A writer that says whatever `script` returns, a word at a time, for tests in which logits do not matter."""

import threading

from engine.hosting.local import LocalEngines
from engine.scene import Draft, task
from engine.writers.protocol import unmetered

PAUSE = "<pause>"  # a word of a script, at which `pause` is called


def echo(context):
    return f"{context.name} heard {context.history[-1].text}"


class Scripted:
    description = "a script"
    unsure = None

    def __init__(self, script=echo):
        self.script = script
        self.contexts = []  # one for each draft
        self.may_speak = threading.Event()
        self.may_speak.set()
        self.prepared = []
        self.pause = lambda: None

    def say(self, *drafts):
        remaining = list(drafts)
        self.script = lambda context: remaining.pop(0) if len(remaining) > 1 else remaining[0]

    def words_for(self, context):
        self.contexts.append(context)
        self.may_speak.wait()
        return [""] * bool(context.begun) + self.script(context).split(" ")


class ScriptedWriter(Scripted):
    worker = sure = None
    fails = False  # at its next word

    def __init__(self, script=echo):
        super().__init__(script)
        self.forgotten = []

    async def write(self, scene, seed, *, fresh, meter=unmetered):
        said = []
        meter(len(scene.history), 1)
        for word in await self.worker.run(self.words_for, scene):
            if self.fails:
                raise RuntimeError("an injected crash")
            if word == PAUSE:
                await self.worker.run(self.pause)
            else:
                said.append(word)
                yield Draft(" ".join(said), confidence=self.sure, uncertainty=self.unsure)
        yield Draft(" ".join(said), ended=True, confidence=self.sure, uncertainty=self.unsure)

    async def answer(self, instruction, text, tokens, meter=unmetered):
        meter(1, 1)
        return " ".join(await self.worker.run(self.words_for, task(instruction, text)))

    def changed(self, **settings):
        return self

    async def prepare(self, scene):
        self.prepared.append(scene)

    def anticipate(self, scene):
        return iter(())

    async def forget(self, conversations):
        self.forgotten.append(conversations)


class ScriptedEngines(LocalEngines):
    """Every local engine is `writer`."""

    def __init__(self, settings, engines, writer):
        super().__init__(settings, engines)
        self._scripted, writer.worker = writer, self.worker

    def _local_writer(self, wanted):
        return self._scripted
