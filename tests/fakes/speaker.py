"""A fast speaker behind the real protocol. It says whatever `script` returns for the first world."""

import itertools

import torch

from tests.fakes.writer import PAUSE, Scripted, echo

STOP = 0
VOCABULARY = 8192
KEPT = 500


class ScriptedSpeaker(Scripted):
    longest = 2048
    keeps_prefix = continues = follows_instructions = True
    blocks_trigrams = blocks_context = False
    lower_case = False
    stop_tokens = frozenset([STOP])
    banned_tokens = frozenset()
    open_tokens = float("inf")

    def __init__(self, script=echo):
        super().__init__(script)
        self.open_rows = 0
        # Both are rings, so that it can speak for hours.
        self._rendered, self._prompts = {}, itertools.cycle(range(KEPT))
        self._words, self._tokens = {STOP: ""}, itertools.cycle(range(1, VOCABULARY))

    def render(self, context):
        self._rendered[prompt := next(self._prompts)] = context
        return [prompt]

    def encode(self, reply):
        return []

    def keep(self, scene):
        self.prepared.append(scene)
        return []

    def upcoming(self, scene):
        return []

    def read_ahead(self, tokens):
        return 0

    def open(self, prompts, seed):
        words = self.words_for(self._rendered[prompts[0][0]])
        # Each word gets a token of its own, so that 3-gram blocking never interferes.
        tokens = {next(self._tokens): word for word in words}
        self._words |= tokens
        rows = len(prompts), iter(tokens)
        self.open_rows += 1
        return rows, self._logits(rows)

    def step(self, batch, tokens):
        return [self._logits(rows) for rows in batch]

    def uncertainty(self, rows):
        return self.unsure

    def close(self, rows, keep=False):
        self.open_rows -= 1

    def decode(self, tokens):
        return " ".join(self._words[token] for token in tokens)

    def forget(self, conversations=None):
        self._rendered.clear()

    def _logits(self, rows):
        logits = torch.zeros(rows[0], VOCABULARY)
        token = next(rows[1], STOP)
        if self._words[token] == PAUSE:
            self.pause()
            token = next(rows[1], STOP)
        logits[:, token] = 100
        return logits
