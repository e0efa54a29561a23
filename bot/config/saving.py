"""Changes config.toml and .env for the dashboard, and leaves the rest of each as it was."""

import io
import os
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

import tomlkit
from dotenv.parser import parse_stream

from bot.config.environment import ENVIRONMENT, PREFIX, variables
from bot.config.reference import commented_config
from bot.config.settings import Config, Settings, settings_of
from bot.config.textfiles import lines_of, parse_settings, parts_of
from bot.errors import FieldError, UserError
from engine.files import replacing
from storage.backends.sqlite import PRIVATE_FILE

Changes = Mapping[str, Any]  # by dotted key, such as limits.messages_per_minute


def saved_settings(config: Config, changes: Changes | None = None) -> Settings:
    """What the next start would have, with `changes`. They may be text, as a form gives them."""
    values = parse_settings(_text(config).encode(), str(config.file))
    for key, value in (changes or {}).items():
        *sections, last = key.split(".")
        reduce(lambda table, name: table.setdefault(name, {}), sections, values)[last] = value
    return settings_of(values, variables(config.env_file), config.file)


def overridden(config: Config, keys: list[str]) -> dict[str, str]:
    """Where each of those keys is set that a variable takes out of the file's hands."""
    found = variables(config.env_file)
    names = {key: PREFIX + key.replace(".", "__").replace("-", "_").upper() for key in keys}
    return {key: f"This is set by {name}, in {found[name].where}." for key, name in names.items() if name in found}


def value_at(settings: Settings, key: str) -> Any:
    return reduce(lambda table, name: table.get(name, {}), key.split("."), settings.model_dump(mode="json"))


def save_settings(config: Config, changes: Changes) -> Settings:
    """Nothing is written unless all of it is valid."""
    if fixed := overridden(config, list(changes)):
        raise FieldError(fixed)
    wanted, parts = saved_settings(config, changes), list(map(tomlkit.parse, parts_of(_text(config))))
    for key in changes:
        for part in [one for one in parts if _has(one, key.split("."))] or parts[:1]:
            _put(part, key.split("."), value_at(wanted, key))
    text = "".join(map(tomlkit.dumps, parts))
    if settings_of(parse_settings(text.encode(), str(config.file)), variables(config.env_file), config.file) != wanted:
        raise UserError(f"{config.file} is laid out in a way that cannot be changed safely. Edit it by hand.")
    with _writing(config.file, config.file.stat().st_mode & 0o777 if config.file.exists() else 0o644) as partial:
        partial.write_text(text, encoding="utf-8")
    return wanted


def save_secret(config: Config, name: str, secret: str) -> None:
    """Into .env."""
    if not (secret.isascii() and secret.isprintable()) or not set(secret).isdisjoint(" '\"\\#$"):
        raise UserError("That holds characters which no token or key has. Copy it again.")
    is_ours = name in config.settings.key_variables  # which are put into the environment at the start
    if (found := variables(config.env_file).get(name)) and found.where == ENVIRONMENT and not is_ours:
        if found.value == secret:
            return
        raise UserError(f"{name} is set in the bot's environment, which goes before any file. Change it there.")
    file = config.env_file
    lines = parse_stream(io.StringIO(lines_of(file.read_bytes(), str(file)) if file.exists() else ""))
    kept = "".join(line.original.string for line in lines if (line.key or "").upper() != name).rstrip("\n")
    with _writing(file, PRIVATE_FILE) as partial:
        partial.write_text(f"{kept}\n{name}={secret}\n".lstrip("\n"), encoding="utf-8")
    if is_ours:
        os.environ.pop(name, None)  # or a restart would inherit the old one


def _text(config: Config) -> str:
    return lines_of(config.file.read_bytes(), str(config.file)) if config.file.exists() else commented_config()


def _spelt(table: Mapping[str, Any], name: str) -> str:
    return next((key for key in table if key.lower() == name), name)


def _has(table: Mapping[str, Any], path: list[str]) -> bool:
    return (key := _spelt(table, path[0])) in table and (len(path) == 1 or _has(table[key], path[1:]))


def _put(table: MutableMapping[str, Any], path: list[str], value: Any) -> None:
    if len(path) > 1 and (key := _spelt(table, path[0])) in table:
        _put(table[key], path[1:], value)
    else:
        table[_spelt(table, path[0])] = reduce(lambda inner, name: {name: inner}, reversed(path[1:]), value)


@contextmanager
def _writing(file: Path, mode: int) -> Iterator[Path]:
    try:
        with replacing(file.resolve(), mode) as partial:
            yield partial
    except OSError as error:
        raise UserError(f"The bot cannot write {file.absolute()} ({error.strerror}). Change it by hand.") from None
