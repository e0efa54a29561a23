"""Files that people write by hand."""

import re
import tomllib
from itertools import pairwise
from typing import Any

from bot.errors import UserError

# tomllib's time and memory grow with the square of a dotted key's parts, and by a kilobyte with each table.
MAX_KEY_PARTS = 16
MAX_TABLES = 100_000
_TEXT_OR_COMMENT = re.compile(
    r'"""(?:[^"\\]|\\.?|"(?!""))*+"{0,5}|"(?:[^"\\\n]|\\.?)*+"?' r"|'''(?:[^']|'(?!''))*+'{0,5}|'[^'\n]*+'?|#[^\n]*+",
    re.DOTALL,
)
MAX_REPEATS = 50
_HEADER = re.compile(r"^[ \t]*+\[([^\[\],\n]++)\]", re.MULTILINE)
_LONG_KEY = re.compile(rf"(?:\.[ \t]*+[\w-]++[ \t]*+){{{MAX_KEY_PARTS}}}")


def decode(data: bytes, source: str) -> str:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise UserError(f"{source} is not UTF-8 text. Save it again with the encoding UTF-8.")
    return text


def parse_settings(data: bytes, source: str) -> dict[str, Any]:
    """A section may come twice, as when a block from the docs is pasted in. A key may not."""
    values: dict[str, Any] = {}
    lines = 0
    for part in parts_of(lines_of(data, source)):
        _merge(values, parse_toml(("\n" * lines + part).encode(), source), source)  # so that an error names its line
        lines += part.count("\n")
    return values


def parts_of(text: str) -> list[str]:
    """Cuts it before each section that has come already, which TOML would refuse."""
    starts, seen = [0], set[str]()
    for header in _HEADER.finditer(_TEXT_OR_COMMENT.sub(lambda found: "x" * len(found[0]), text)):
        if (name := "".join(text[slice(*header.span(1))].lower().split())) in seen and len(starts) < MAX_REPEATS:
            starts, seen = [*starts, header.start()], set()
        seen.add(name)
    return [text[start:end] for start, end in pairwise([*starts, len(text)])]


def lines_of(data: bytes, source: str) -> str:
    return "\n".join(decode(data, source).replace("\r\n", "\n").split("\r"))


def parse_toml(data: bytes, source: str) -> dict[str, Any]:
    """Keys come back in lower case."""
    text = lines_of(data, source)
    bare = _TEXT_OR_COMMENT.sub("x", text)
    if _LONG_KEY.search(bare):
        raise UserError(f"{source} has a key of more than {MAX_KEY_PARTS} dotted parts. Text goes between quotes.")
    if sum(map(bare.count, ".[{")) > MAX_TABLES:
        raise UserError(f"{source} has more than {MAX_TABLES:,} tables and lists. Split it.")
    try:
        return dict(_lower_keys(tomllib.loads(text)))
    except RecursionError:
        raise UserError(f"{source} is nested too deeply.") from None
    except ValueError as error:
        hint = 'Text goes between straight quotes ("), and a Windows path between single ones.'
        raise UserError(f"{source} is not valid TOML: {error}. {hint}") from None


def _merge(values: dict[str, Any], more: dict[str, Any], source: str, path: str = "") -> None:
    for key, value in more.items():
        if isinstance(value, dict) and isinstance(values.get(key), dict):
            _merge(values[key], value, source, f"{path}{key}.")
        elif values.setdefault(key, value) != value:
            raise UserError(f"{source} sets {path}{key} twice, to different values. Remove one of the two lines.")


def _lower_keys(value: Any) -> Any:
    if isinstance(value, list):
        return [_lower_keys(item) for item in value]
    if not isinstance(value, dict):
        return value
    lowered: dict[str, Any] = {}
    for key, item in value.items():
        item, earlier = _lower_keys(item), lowered.get(key.lower(), {})
        is_table = isinstance(item, dict) and isinstance(earlier, dict)
        if key.lower() in lowered and not (is_table and earlier.keys().isdisjoint(item)):
            raise ValueError(f'"{key}" is given twice, in different letter case')
        lowered[key.lower()] = earlier | item if is_table else item
    return lowered
