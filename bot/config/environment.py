"""The variables in `.env` and the environment. A slip in them must not leave a setting at its default unnoticed."""

import io
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

from dotenv.parser import parse_stream

from bot.config.textfiles import decode
from bot.errors import UserError

PREFIX = "STAYTRUE_"
LIKENESS = 0.87  # from which another program's variable is more likely a misspelling of ours
ENVIRONMENT = "the environment"


@dataclass(frozen=True)
class Variable:
    name: str  # in upper case
    value: str = field(repr=False)
    where: str

    @property
    def is_setting(self) -> bool:
        return self.name.startswith(PREFIX) and "__" in self.name


def variables(beside_config: Path) -> dict[str, Variable]:
    """Those that are set and not empty, by name. The environment comes before the files."""
    in_files: dict[str, Variable] = {}
    for file in dict.fromkeys([Path(".env"), beside_config]):
        # The working folder may be another user's, as under `runuser` or `sudo -u`.
        with suppress(*([] if file == beside_config and os.path.exists(file) else [PermissionError])):
            if file.is_file():
                in_files |= {one.name: one for one in _read(file)}
    inherited = (Variable(name.upper(), value.strip(), ENVIRONMENT) for name, value in os.environ.items())
    return {one.name: one for one in (*in_files.values(), *inherited) if one.value}


def refuse_misspelt(found: Collection[Variable], known: Sequence[str]) -> None:
    """Kubernetes sets STAYTRUE_PORT and the like, so in the environment only what is close to a `known` name counts."""
    for one in found:
        in_a_file, has_prefix = one.where != ENVIRONMENT, one.name.startswith(PREFIX)
        if one.is_setting or one.name in known or not (in_a_file or one.name.startswith(PREFIX[:4])):
            continue
        typed = PREFIX + one.name if "__" in one.name and PREFIX + one.name in known else one.name
        ours = [name.removeprefix(PREFIX * has_prefix) for name in known if name.startswith(PREFIX)]
        close = get_close_matches(typed.removeprefix(PREFIX * has_prefix), ours, n=1, cutoff=LIKENESS)
        if close or (in_a_file and has_prefix):
            advice = f"Did you mean {PREFIX * has_prefix}{close[0]}?" if close else f"Write it as {PREFIX}SECTION__KEY."
            raise UserError(f"{one.name}, in {one.where}, is not a setting. {advice}")


def _read(file: Path) -> Iterator[Variable]:
    """The library's own loader passes over a line that it cannot read. No value is quoted, since it may be a token."""
    for line in parse_stream(io.StringIO(decode(file.read_bytes(), str(file)), newline=None)):
        text, name, value = line.original.string, (line.key or "").upper(), line.value
        number = line.original.line + text[: len(text) - len(text.lstrip())].count("\n")
        where = f"line {number} of {file}"
        runs_on = "\n" in (value or "") and re.search(rf"{PREFIX}|_BOT_TOKEN", f"{name} {value}", re.IGNORECASE)
        if line.error or runs_on or (name.startswith(PREFIX) and value is None):
            raise UserError(f"Cannot read {where}. Write it as NAME=value, on one line, and close any quote.")
        if name:
            yield Variable(name, (value or "").strip(), where)
