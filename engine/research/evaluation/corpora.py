"""Readers for the public corpora. A bad line is named by its file and number."""

import csv
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field

from engine.errors import EngineError

T = TypeVar("T")

DNLI_LABELS = {"positive": "entailment", "neutral": "neutral", "negative": "contradiction"}
SILENCE = "__SILENCE__"  # ConvAI2's stand-in for the partner's turn when the persona speaks first

_Texts = Annotated[list[str], Field(min_length=1)]


@dataclass(frozen=True)
class LabelledPair:
    premise: str
    hypothesis: str
    label: str


@dataclass
class Dialogue:
    """The turns alternate: the partner's, then the persona's."""

    persona: list[str] = field(default_factory=list)
    turns: list[str] = field(default_factory=list)
    candidates: dict[int, list[str]] = field(default_factory=dict)  # by position in `turns`, where the file has them

    def own_turns(self) -> Iterator[tuple[list[str], str]]:
        """Each turn of the persona's, with the history before it."""
        for position in range(1, len(self.turns), 2):
            yield [turn for turn in self.turns[:position] if turn != SILENCE], self.turns[position]


@dataclass(frozen=True)
class RankingInstance:
    persona: list[str]
    history: list[str]
    truth: str
    contradicting: list[str]
    entailing: list[str]
    neutral: list[str]


class _RankingLine(BaseModel):
    persona: _Texts
    prefix: _Texts
    candidates: dict[str, list[str]]


@dataclass(frozen=True)
class RatedReply:
    history: list[str]
    reply: str
    rating: float


def read_dnli_pairs(path: Path) -> list[LabelledPair]:
    def parse(line: str) -> LabelledPair:
        premise, hypothesis, label = line.split("</s>")
        return LabelledPair(premise, hypothesis, DNLI_LABELS[label.strip().lower()])

    return _parse_lines(path, parse, "premise</s>hypothesis</s>positive, neutral or negative")


def read_decode_pairs(path: Path) -> list[LabelledPair]:
    rows = csv.DictReader(_read(path).splitlines(keepends=True), delimiter="\t")
    pairs = []
    for row in rows:
        if not row.get("seg1") or not row.get("seg2"):
            raise EngineError(f"{path}, line {rows.line_num}: expected the columns seg1 and seg2, between tabs.")
        pairs.append(LabelledPair(row["seg1"], row["seg2"], "contradiction"))
    return pairs


def read_convai2(path: Path) -> list[Dialogue]:
    dialogues: list[Dialogue] = []

    def parse(line: str) -> None:
        number, text = line.split(" ", 1)
        if int(number) == 1:
            dialogues.append(Dialogue())
        if text.startswith("your persona: "):
            dialogues[-1].persona.append(text.removeprefix("your persona: ").strip())
        elif not text.startswith("partner's persona: "):
            partner, own, *more = text.split("\t")
            dialogues[-1].turns += [partner.strip(), own.strip()]
            if len(more) > 1 and more[1].strip():
                dialogues[-1].candidates[len(dialogues[-1].turns) - 1] = more[1].strip().split("|")

    _parse_lines(path, parse, "a line number, then a persona line or two turns with a tab between them")
    return dialogues


def read_empathetic(path: Path) -> list[Dialogue]:
    """The emotion stands as the persona, and the listener as the one who has it. The files use no quoting."""
    dialogues: dict[str, Dialogue] = {}

    def unescaped(text: str) -> str:
        return text.replace("_comma_", ",").replace("_pipe_", "|").strip()

    def parse(line: str) -> None:
        if not line.replace(",", "").strip():  # a spreadsheet's empty row
            return
        conversation, number, emotion, _, speaker, utterance, rating, _, *more = line.split(",")
        if conversation.strip().lower() == "conv_id":
            return
        dialogue = dialogues.setdefault(conversation.strip(), Dialogue([f"{emotion.strip()}."]))
        # A missing row would swap speaker and listener. A comma in a text shifts the columns behind it.
        shifted = not speaker.strip().isdigit() or rating.startswith(" ") or len(more) > 1
        if shifted or not emotion.strip() or int(number) != len(dialogue.turns) + 1:
            raise ValueError
        if more and more[0].strip():
            dialogue.candidates[len(dialogue.turns)] = [unescaped(one) for one in more[0].split("|")]
        dialogue.turns.append(unescaped(utterance))

    columns = "conv_id,utterance_idx,context,prompt,speaker_idx,utterance,selfeval,tags"
    _parse_lines(path, parse, f"{columns}, with no turn skipped, no quoting, and _comma_ for a comma in a text")
    return list(dialogues.values())


def read_ranking_set(folder: Path) -> list[RankingInstance]:
    def parse(line: str) -> RankingInstance:
        row = _RankingLine.model_validate_json(line)
        options = row.candidates
        return RankingInstance(
            row.persona,
            row.prefix,
            options["label"][0],
            options["neg"][:10],
            options["similar"][:10],
            options["rand"][:10],
        )

    files = [folder / f"valid_{part}.jsonl" for part in ("attributes", "havenot", "likedislike")]
    return [row for path in files for row in _parse_lines(path, parse, "JSON with persona, prefix and candidates")]


def read_rgm(path: Path) -> list[RatedReply]:
    """The history starts at the utterance that people read the reply against. A rating of 1 is a contradiction."""

    def parse(line: str) -> RatedReply:
        row = json.loads(line)
        earlier, reply = row["annotation_target_pair"]
        turns = row["utterances"]
        return RatedReply(turns[earlier:reply], turns[reply], float(row["contradictory_label_count"] >= 2))

    return _parse_lines(path, parse, "JSON with utterances, annotation_target_pair and contradictory_label_count")


def read_grade(path: Path) -> list[RatedReply]:
    try:
        rows: list[dict[str, Any]] = json.loads(_read(path))
        return [
            RatedReply(row["Context"].split("|||"), row["Response"], fmean(json.loads(row["HumanScores"])))
            for row in rows
        ]
    except (ValueError, KeyError, TypeError) as error:
        raise EngineError(f"{path}: expected a JSON list with Context, Response and HumanScores ({error}).") from error


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise EngineError(f"Cannot read {path} ({error}). docs/research/data.md lists what --data holds.") from error


def _parse_lines(path: Path, parse: Callable[[str], T], expected: str) -> list[T]:
    rows = []
    for number, line in enumerate(_read(path).split("\n"), start=1):
        try:
            if line.strip():
                rows.append(parse(line))
        except (ValueError, LookupError, TypeError) as error:
            raise EngineError(f"{path}, line {number}: expected {expected}.") from error
    return rows


@dataclass(frozen=True)
class DataFolder:
    """The corpora under the folder that `--data` names."""

    root: Path

    def dnli(self, split: str) -> list[LabelledPair]:
        return read_dnli_pairs(self.root / "dnli_pairs" / f"nli-{split}.txt")

    def decode(self) -> list[LabelledPair]:
        return read_decode_pairs(self.root / "decode_pairs" / "contradiction_df.tsv")

    def convai2(self, split: str, *, candidates: bool = False) -> list[Dialogue]:
        official = self._folder("convai2", "*_self_original*") / f"{split}_self_original_no_cands.txt"
        if (full := official.with_name(f"{split}_self_original.txt")).exists() and (
            candidates or not official.exists()
        ):
            return read_convai2(full)
        parts = official.parent.glob(f"{split}*_self_original_no_cands.txt")
        return read_convai2(official if official.exists() else min(parts, default=official))

    def empathetic(self, split: str) -> list[Dialogue]:
        return read_empathetic(self._folder("empatheticdialogues", "*.csv") / f"{split}.csv")

    def ranking_set(self) -> list[RankingInstance]:
        return read_ranking_set(self._folder("dnli_eval", "valid_*.jsonl"))

    def rgm(self) -> list[RatedReply]:
        return read_rgm(self.root / "rgm" / "indomain_test.jsonl")

    def grade(self) -> list[RatedReply]:
        return read_grade(self.root / "grade" / "human_judgement.json")

    def _folder(self, name: str, files: str) -> Path:
        """A command that reads one corpus may be given that corpus's own folder."""
        return self.root / name if (self.root / name).exists() or not any(self.root.glob(files)) else self.root
