"""`staytrue train voice`: the head that tells a character's sentence from a model that speaks as itself."""

import random
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import save_file

from engine.reader.embedder import Embedder
from engine.reader.voice import VOICES, new_head
from engine.research.evaluation.corpora import Dialogue
from engine.research.labelled_lines import labelled_lines
from engine.research.training.lesson_files import LESSONS, rows
from engine.text import sentences

STEPS, BATCH_SENTENCES, LEARNING_RATE, DECAY = 6000, 128, 2e-3, 0.1
SMOOTHING = 0.02
SMALL_TALK_SENTENCES = 20_000


def train_voice(embedder: Embedder, dialogues: Sequence[Dialogue], out: Path, seed: int) -> Path:
    """Nearly all real sentences are the character's, so half of each batch is ordinary talk."""
    lessons = [(VOICES.index(kind), text) for kind, text in rows("voice.txt")]
    lines = (line for file in sorted((LESSONS / "reading").iterdir()) for line in labelled_lines(file))
    talk = sorted({sentence for dialogue in dialogues for turn in dialogue.turns for sentence in sentences(turn)})
    talk = random.Random(seed).sample(talk, min(len(talk), SMALL_TALK_SENTENCES))
    ordinary = [(0, text) for text in (*talk, *(line.text.strip('"*') for line in lines))]
    kinds = torch.tensor([kind for kind, _ in (*lessons, *ordinary)])
    vectors = torch.from_numpy(embedder.embed([text for _, text in (*lessons, *ordinary)]))
    torch.manual_seed(seed)
    head, half = new_head(), (BATCH_SENTENCES // 2,)
    optimiser = torch.optim.AdamW(head.parameters(), LEARNING_RATE, weight_decay=DECAY)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, STEPS)
    for _ in range(STEPS):
        batch = torch.cat([torch.randint(len(lessons), half), torch.randint(len(lessons), len(kinds), half)])
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(head(vectors[batch]), kinds[batch], label_smoothing=SMOOTHING).backward()
        optimiser.step()
        schedule.step()
    out.mkdir(parents=True, exist_ok=True)
    save_file(head.state_dict(), file := out / "voice.safetensors")
    return file
