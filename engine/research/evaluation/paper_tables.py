"""The papers' columns, from the rows of a run."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from engine.measures import Measure, bootstrapped, share
from engine.research.evaluation.items import Item
from engine.research.evaluation.overlap import overlap

Rows = Sequence[Mapping[str, Any]]

TITLES = {
    "hits": "Hits@1",
    "entail": "Entail@1",
    "contradict": "Contradict@1",
    "perplexity": "Perplexity",
    "length": "Length in words",
    "f1": "F1",
    "rouge_l": "ROUGE-L, F1",
    "rouge_l_recall": "ROUGE-L, recall",
    "rouge_l_precision": "ROUGE-L, precision",
    "meteor": "METEOR",
    "distinct_1": "Distinct-1",
    "distinct_2": "Distinct-2",
    "distinct_3": "Distinct-3",
    "ue": "UE",
    "true_ue": "UE of people's replies",
    "c": "C",
    "kl": "KL per example",
    "recognised_perplexity": "Perplexity, z recognised",
    "shuffled_perplexity": "Perplexity, z shuffled",
}


def ranking_columns(items: Sequence[Item], rows: Rows) -> list[Measure]:
    firsts = [(row["first"], item) for row, item in zip(rows, items, strict=True)]
    return [
        share("hits", [first == 0 for first, _ in firsts]),
        share("entail", [first in item.entailing for first, item in firsts]),
        share("contradict", [first in item.contradicting for first, item in firsts]),
    ]


def dialogue_columns(items: Sequence[Item], rows: Rows) -> list[Measure]:
    """Only those for which the rows hold figures."""
    columns = ranking_columns(items, rows)[:1] if any(len(item.candidates) > 1 for item in items) else []
    columns.append(_perplexity("perplexity", "loss", rows))
    if "reply" in rows[0]:
        scored = [
            overlap(row["reply"], item.candidates[0]) | {name: row[name] for name in ("ue", "true_ue", "c")}
            for row, item in zip(rows, items, strict=True)
        ]
        columns += [bootstrapped(name, np.mean, [row[name] for row in scored]) for name in scored[0]]
    if latents := [row for row in rows if "kl" in row]:
        columns.append(bootstrapped("kl", np.mean, [row["kl"] for row in latents]))
        columns += [_perplexity(f"{z}_perplexity", f"{z}_loss", latents) for z in ("recognised", "shuffled")]
    return columns


def _perplexity(name: str, loss: str, rows: Rows) -> Measure:
    """Per token of the speaker's own vocabulary, the stop token included."""
    losses, lengths = [row[loss] for row in rows], [row["tokens"] for row in rows]
    return bootstrapped(name, lambda nats, tokens: np.exp(nats.sum() / tokens.sum()), losses, lengths)


def as_json_rows(table: Mapping[str, Sequence[Measure]]) -> list[dict[str, Any]]:
    return [
        {
            "method": method,
            **{one.name: one.value for one in measures},
            "count": measures[0].count,
            "intervals": {one.name: [one.low, one.high] for one in measures},
        }
        for method, measures in table.items()
    ]


def as_text(table: Mapping[str, Sequence[Measure]]) -> str:
    """A line for each method, or for each measure if those are more."""
    cells = {method: {one.name: str(one) for one in measures} for method, measures in table.items()}
    names = [name for name in TITLES if any(name in row for row in cells.values())]
    grid = [["", *(TITLES[name] for name in names)]]
    grid += [[method, *(row.get(name, "-") for name in names)] for method, row in cells.items()]
    if len(names) > max(3, len(cells)):
        grid = [list(column) for column in zip(*grid, strict=True)]
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    lines = ["   ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in grid]
    return "\n".join([*lines, f"n = {next(iter(table.values()))[0].count}, with 95% intervals."])
