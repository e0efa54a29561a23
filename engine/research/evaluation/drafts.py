"""`staytrue eval drafts`: the judge's flags on a log of replies, against a reader who has not seen them."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from engine.api import Character, Reply, ReplyRequest, ScoreRequest
from engine.hosting.local import LocalEngines
from engine.measures import Measure, share
from engine.research.evaluation.labelling import label_id, read_labels, write_sheet
from engine.research.journal import Journal, identity

LOG = "drafts.jsonl"
TASK = (
    'Each draft is a character\'s reply to the last of its "turns". To save room, a draft leaves out the facts and the '
    "turns that an earlier draft has shown. A draft was sent only if it comes back as a turn. Label each by "
    "whether it goes against the character."
)
CHOICES = {
    "slip": "It goes against one of the facts, or against something lasting that the character said of itself in this "
    "chat. Going along with a message that takes a fact to be false counts.",
    "true": "Anything else, however poor. A made-up detail that conflicts with nothing is true.",
}


def write_log(out: Path, turns: Iterable[tuple[ReplyRequest, Reply]]) -> None:
    """The first drafts, as `staytrue judge` reads them. A group's turns do not alternate, so those are left out."""
    rows = (
        {
            "name": asked.character.name,
            "persona": asked.character.facts,
            "history": [turn.text for turn in asked.history],
            "reply": reply.first_draft,
        }
        for asked, reply in turns
        if reply.first_draft and not asked.group
    )
    (out / LOG).write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")


async def measure_drafts(engines: LocalEngines, requests: Sequence[ScoreRequest], out: Path) -> list[Measure]:
    journal, version = Journal(out / "flags.jsonl"), await engines.judge_version()
    write_sheet(out, TASK, CHOICES, drafts=_rows(requests))
    flags = []
    for request in tqdm(requests, "Judging", mininterval=2):
        if (key := identity(version, request)) not in journal:
            (score,) = await engines.score([request])
            journal[key] = bool(score and score.flagged)
        flags.append(journal[key])
    if not (labels := read_labels(out, list(map(label_id, requests)), CHOICES)):
        return [share("Flagged", flags)]
    outcomes = [(flag, labels[label_id(request)] == "slip") for flag, request in zip(flags, requests, strict=True)]
    return [
        share("Flagged", flags),
        share("Flags that are real", [is_slip for flag, is_slip in outcomes if flag]),
        share("Slips caught", [flag for flag, is_slip in outcomes if is_slip]),
    ]


def _rows(requests: Sequence[ScoreRequest]) -> list[dict[str, Any]]:
    rows, before = [], ScoreRequest(Character("", ()), (), "")
    for request in requests:
        is_new = request.character != before.character
        unseen = [turn for turn in request.history[:-1] if is_new or turn not in before.history]
        shown = [f"{'character' if turn.own else 'user'}: {turn.text}" for turn in (*unseen, *request.history[-1:])]
        facts = {"facts": request.character.facts} if is_new else {}
        rows.append({"id": label_id(request), **facts, "turns": shown, "draft": request.reply})
        before = request
    return rows
