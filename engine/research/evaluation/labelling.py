"""Sheets for a reader who must not know which system wrote what, and the labels that come back."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from engine.errors import EngineError
from engine.research.journal import identity

SHEET, LABELS = "to-label.json", "labels.json"


def label_id(*seen: object) -> str:
    """Made of what the reader sees, so that it gives nothing away, and a label never outlives its reply."""
    return identity(*seen)[:8]


def write_sheet(out: Path, task: str, choices: dict[str, str], **parts: list[dict[str, Any]]) -> None:
    answer = f'Write {LABELS} beside this file: one JSON object that gives every "id" one of the labels.'
    sheet = {"task": f"{task} {answer}", "labels": choices, **parts}
    (out / SHEET).write_text(json.dumps(sheet, indent=1, ensure_ascii=False), encoding="utf-8")


def read_labels(out: Path, ids: Collection[str], choices: Collection[str], names: str = "") -> dict[str, str]:
    """Empty while there is no file of labels. `names` describes choices that are too many to list."""
    if not (path := out / LABELS).exists():
        return {}
    try:
        labels = {key.strip().lower(): label.strip().lower() for key, label in json.loads(path.read_bytes()).items()}
    except (ValueError, AttributeError) as error:
        raise EngineError(f'{path} must be one JSON object of the form {{"id": "label"}} ({error}).') from None
    if missing := [one for one in ids if one not in labels]:
        raise EngineError(
            f"{path} lacks {len(missing)} ids of {SHEET}, such as {missing[0]}. Label them, or delete it."
        )
    if wrong := [one for one in ids if labels[one] not in choices]:
        allowed = names or f"one of: {', '.join(choices)}"
        raise EngineError(f'{path} gives {wrong[0]} the label "{labels[wrong[0]]}". Use {allowed}.')
    return labels
