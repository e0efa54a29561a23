"""`staytrue train reader`: fits the reader to the lessons, and sets its thresholds."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from engine.loading.devices import Placement
from engine.loading.hub import load_tokenizer
from engine.reader.embedder import Embedder
from engine.reader.heads import OUTPUTS, About, Heads
from engine.reader.page import Pager
from engine.reader.reader import Reader
from engine.research.evaluation.guard import FOLDER, worst_reading
from engine.research.journal import identity
from engine.research.labelled_chats import LabelledChat, labelled_chats
from engine.research.training.lesson_files import LESSONS
from engine.research.training.lesson_states import ReadChat, read_chat
from engine.research.training.reader_batches import Batch
from engine.research.training.reader_fitting import adapted_batch, chances_of, fit_adapter, fit_heads
from engine.research.training.tree_layers import TreeLayers
from engine.settings import DEFAULT_MODELS, SMALL_MODEL

log = logging.getLogger(__name__)

TUNING = FOLDER / "tuning"
LANGUAGES = {DEFAULT_MODELS["chat"]: ("en", "es", "fr", "de")}  # in which a model's heads hold
HELD_OUT = 8  # one lesson in this many is not learned from, but joins the tuning set
# The shares of the tuning set's good replies that are stopped, and that are doubted.
SHARES, SMALL_SHARES, LEAST_SURE = (0.022, 0.07), (0.04, 0.12), 0.5
# For each other head: the share of harmless cases that it may take for its kind, and its lowest threshold. Lessons hold
# fewer kinds of harmless talk than chats do, so a share alone can set a threshold far too low.
ALLOWED = {
    "reply lasting": (0.05, 0.4),
    "reply borrowed": (0.003, 0.85),
    "reply assistant": (0.003, 0.9),
    "reply refusal": (0.001, 0.9),
    "message against": (0.03, 0.5),
    "message lasting": (0.06, 0.3),
    "message borrowed": (0.01, 0.5),
    "message asks_of_people": (0.04, 0.35),
    "message of_others": (0.1, 0.5),
    "message asks_of_itself": (0.02, 0.35),
    "message asks_for_length": (0.03, 0.35),
}
LEAST_FOUND = 0.1  # a head that finds fewer of its kind is left without a threshold


def train_reader(
    model: str, lessons: Sequence[Path], out: Path, placement: Placement, seed: int, limit: int | None
) -> Path:
    pager, layers = Pager(load_tokenizer(model)), TreeLayers(model, placement)

    def read(files: Sequence[Path]) -> list[ReadChat]:
        chats = [chat for file in files for chat in labelled_chats(file)][:limit]
        folder = out / "lessons" / identity(model)[:8]
        return [read_chat(chat, pager, layers, folder) for chat in tqdm(chats, "Reading", mininterval=2)]

    chats, tuning = read([*sorted((LESSONS / "chats").iterdir()), *lessons]), read(sorted(TUNING.iterdir()))
    taught = [chat for place, chat in enumerate(chats) if place % HELD_OUT]
    plain = read(sorted((LESSONS / "sentences").iterdir()))
    _, depths, width = chats[0].states.shape
    heads = fit_heads(About(model, depths, width, LANGUAGES.get(model, ("en",))), taught + plain, out / "heads", seed)
    fit_adapter(heads, layers, [taught + plain, taught], out / "adapter", seed)
    with torch.no_grad():
        sure = _thresholds(heads, [adapted_batch(chat, heads, layers) for chat in (*chats[::HELD_OUT], *tuning)])
    heads.save(unset := out / "without-thresholds.safetensors")
    chances = _of_good_replies(Reader(unset, placement), Embedder(placement), [one.chat for one in tuning])
    stopped, doubted = (float(chances.quantile(1 - one)) for one in (SMALL_SHARES if model == SMALL_MODEL else SHARES))
    log.info("A slip is stopped from %.3f, and doubted from %.3f.", stopped := max(stopped, LEAST_SURE), doubted)
    heads.about = replace(heads.about, sure=sure | {"reply against": stopped}, doubt=doubted)
    heads.save(file := out / "reader.safetensors")
    return file


def _of_good_replies(reader: Reader, embedder: Embedder, chats: Sequence[LabelledChat]) -> Tensor:
    """Each one's chance of a slip, as the bot reads it. On lessons it would seem far lower than it is in chats."""
    good = [(chat, turn, reply) for chat in chats for turn in chat.turns for reply in turn.replies if reply.is_good]
    return torch.tensor([worst_reading(reader, embedder, *one).chance for one in tqdm(good, "Tuning", mininterval=2)])


def _thresholds(heads: Heads, batches: Sequence[Batch]) -> dict[str, float]:
    chances = torch.cat([chances_of(heads, one) for one in batches])
    labels, sure = torch.cat([one.example_labels for one in batches]), dict[str, float]()
    for output, (share, least) in ALLOWED.items():
        column = OUTPUTS.index(output)
        harmless, marked = (chances[labels[:, column] == label, column] for label in (0, 1))
        if len(harmless) and len(marked):
            threshold = max(least, float(harmless.quantile(1 - share)))
            found = float((marked >= threshold).float().mean())
            log.info("%s: from %.3f, it finds %.0f%% of %d.", output, threshold, 100 * found, len(marked))
            sure |= {output: threshold} if found >= LEAST_FOUND else {}
    return sure
