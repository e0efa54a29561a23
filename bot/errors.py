"""Mistakes that people can mend, put into their words."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from engine.errors import EngineError

LISTED_OPTIONS = 12
_IN_PLAIN_WORDS = {
    **dict.fromkeys(("missing", "too_short", "string_too_short"), "This cannot be empty"),
    **dict.fromkeys(("int_parsing", "int_from_float"), "Give a whole number"),
    "float_parsing": "Give a number with a point, such as 0.5",
    "string_too_long": "Keep it to {max_length:,} characters",
    "too_long": "Keep it to {max_length:,} entries",
    "greater_than_equal": "Give {ge} or more",
    "less_than_equal": "Give {le} or less",
    "string_pattern_mismatch": "That is not in the form that the note here shows",
}


class UserError(Exception):
    """The message names the cause and the next step, and is shown without a traceback."""


class FieldError(UserError):
    """A form can show each of `fields` beside its own."""

    def __init__(self, fields: Mapping[str, str], message: str = "") -> None:
        super().__init__(message or " ".join(fields.values()))
        self.fields = dict(fields)


@contextmanager
def about(field: str) -> Iterator[None]:
    """Whatever goes wrong here is that field's fault."""
    try:
        yield
    except (UserError, EngineError) as error:
        raise FieldError({field: str(error)}) from None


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


def invalid(error: ValidationError, model: type[BaseModel], opening: str) -> FieldError:
    """In a list, the entry at fault is named by its number."""
    fields = {}
    for fault in reversed(error.errors()):
        number = next((f"Entry {part + 1}: " for part in fault["loc"] if isinstance(part, int)), "")
        message = _IN_PLAIN_WORDS.get(fault["type"], "").format(**fault.get("ctx", {})) or fault["msg"]
        key = ".".join(part for part in fault["loc"] if isinstance(part, str))
        fields[key] = f"{number}{message.removeprefix('Value error, ').rstrip('.')}".removesuffix("?") + (
            "?" if message.endswith("?") else "."
        )
    return FieldError(fields, f"{opening} {explain(error, model)}")


def _keys(model: Any, path: tuple[int | str, ...]) -> list[str]:
    for part in path:
        if hasattr(model, "model_fields"):
            model = model.model_fields[part].annotation
        else:  # a table or a list of sections
            model = next(argument for argument in get_args(model) if hasattr(argument, "model_fields"))
    return list(model.model_fields)
