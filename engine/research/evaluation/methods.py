"""The methods of the self-consciousness paper, by the names that `--method` takes. Importing it loads no torch."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any, get_args

from engine.errors import EngineError
from engine.settings import MOST_WORLDS, PriorUpdate, SelectorName

RANKING_ALPHA, RANKING_BETA = 8.0, 1.0
DIALOGUE_ALPHA, DIALOGUE_BETA = 2.0, 0.5  # the paper's, for Blender on PersonaChat
SWEPT_ALPHAS, SWEPT_BETAS = (1, 2, 4, 8), (0.5, 1, 2)
FORM = (
    "S0 or S1; then +DM, +nearest, +farthest, +rivals or +context; then +NLI; "
    "then :alpha=A, :beta=B, :worlds=N or :prior=L1"
)

_NAME = re.compile(r"(?:s0|(?P<s1>s1)(?:\+(?P<source>dm|nearest|farthest|rivals|context))?)(?P<nli>\+nli)?")
_SELECTORS: dict[str | None, SelectorName] = {
    "dm": "memory",
    "nearest": "nearest",
    "farthest": "farthest",
    "rivals": "rivals",
}
_PRIORS = {name.lower(): name for name in get_args(PriorUpdate)}


@dataclass(frozen=True)
class Method:
    worlds: int = 1
    selector: SelectorName = "random"
    on_context: bool = False
    alpha: float = RANKING_ALPHA
    beta: float = RANKING_BETA
    prior: PriorUpdate = "L0"
    nli: bool = False


def parse_method(typed: str, alpha: float = RANKING_ALPHA, beta: float = RANKING_BETA) -> Method:
    name, *options = "".join(typed.lower().split()).split(":")
    try:
        if not (match := _NAME.fullmatch(name)) or (options and not match["s1"]):
            raise ValueError
        source = match["source"]
        worlds = 2 if source == "rivals" else 3 if match["s1"] else 1
        method = Method(worlds, _SELECTORS.get(source, "random"), source == "context", alpha, beta)
        return replace(method, nli=bool(match["nli"]), **dict(map(_option, options)))
    except (ValueError, KeyError):
        raise EngineError(f'There is no method "{typed}". A method is {FORM}.') from None


def swept(alpha: float, beta: float) -> str:
    return f"S1:alpha={alpha}:beta={beta}"


def _option(text: str) -> tuple[str, Any]:
    key, value = text.split("=")
    if key == "prior":
        return key, _PRIORS[value]
    if key == "worlds" and 2 <= int(value) <= MOST_WORLDS:
        return key, int(value)
    if key not in ("alpha", "beta") or not 0 <= float(value) < math.inf:
        raise ValueError
    return key, float(value)
