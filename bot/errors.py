"""Mistakes that people can mend, put into their words."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

LISTED_OPTIONS = 12


class UserError(Exception):
    """The message names the cause and the next step, and is shown without a traceback."""


def suggest(typed: str, options: Iterable[str]) -> str:
    options = list(options)
    if close := get_close_matches(typed.lower(), options, n=1):
        return f'Did you mean "{close[0]}"?'
    return f"Choose from: {', '.join(options[:LISTED_OPTIONS])}{', ...' * (len(options) > LISTED_OPTIONS)}."


def explain(error: ValidationError, model: type[BaseModel]) -> str:
    """Names the first few faults by their key. Values are left out, since one might be a token."""
    faults = []
    for fault in error.errors()[:3]:
        path = fault["loc"]
        key = ".".join(str(part + 1 if isinstance(part, int) else part) for part in path)
        if fault["type"] == "extra_forbidden":
            faults.append(f'"{key}" is not a known key. {suggest(str(path[-1]), _keys(model, path[:-1]))}')
        elif fault["type"] == "missing":
            faults.append(f'"{key}" is missing.')
        else:
            message = fault["msg"].removeprefix("Value error, ").replace("valid tuple", "list").replace("Tuple", "List")
            faults.append(f"{key}: {message.rstrip('.')}".removeprefix(": ") + ("" if message.endswith("?") else "."))
    return " ".join(faults)


def _keys(model: Any, path: tuple[int | str, ...]) -> list[str]:
    for part in path:
        if hasattr(model, "model_fields"):
            model = model.model_fields[part].annotation
        else:  # a table or a list of sections
            model = next(argument for argument in get_args(model) if hasattr(argument, "model_fields"))
    return list(model.model_fields)
