"""Making the key that chat text is encrypted with, and keeping the files that hold secrets private."""

import logging
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bot.config.settings import KEY_VARIABLE, Config
from bot.errors import UserError
from engine.files import replacing
from storage.backends.protocol import backend_for
from storage.backends.sqlite import PRIVATE_FILE, Sqlite
from storage.cipher import new_key
from storage.encryption import is_encrypted

log = logging.getLogger(__name__)

KEEP_A_COPY = f"Keep a copy of {KEY_VARIABLE} somewhere safe. Without it, the stored chats are lost."
CONTAINER_MARKS = (Path("/.dockerenv"), Path("/run/.containerenv"), Path("/run/secrets/kubernetes.io"))


def with_key(config: Config) -> Config:
    """For going online. A database that is encrypted already gets no new key, since only its own will open it."""
    if config.key or is_encrypted(backend_for(config.database_url)):
        return config
    file = config.env_file.absolute()
    if not (why := _why_not_beside_the_settings(config)):
        try:
            key = add_key(file)
        except OSError as error:
            why = f"{file} cannot be written ({error.strerror})"
        else:
            log.warning("Chat text is encrypted with a new key, which is now in %s. %s", file, KEEP_A_COPY)
            return replace(config, key=key)
    raise UserError(
        f"The bot does not go online without a key to encrypt chats with, and it cannot make one, because {why}. "
        f"Run `staytrue init` in a folder of your own, and give the bot the {KEY_VARIABLE} that it makes."
    )


def add_key(file: Path) -> str:
    """It is on the disk before anything is encrypted with it."""
    key, file = new_key(), file.resolve()
    before = file.read_bytes().rstrip(b"\r\n") + b"\n" if file.exists() else b""
    lines = f"# Chat text is encrypted with this key, and cannot be read without it.\n{KEY_VARIABLE}={key}\n"
    with replacing(file, PRIVATE_FILE) as partial:
        partial.write_bytes(before + lines.encode())
    with suppress(OSError):  # Windows opens no folder
        os.fsync(folder := os.open(file.parent, os.O_RDONLY))
        os.close(folder)
    return key


def keep_secrets_private(config: Config) -> None:
    """Files that an editor made are open to everyone. The system refuses for those that are not the bot's own."""
    files = [Path(".env"), config.env_file]
    with suppress(OSError):
        text = config.file.read_text("utf-8", errors="replace")
        files += [config.file] * any(secret in text for secret in config.secrets)
    for file in files:
        with suppress(OSError):
            if file.is_file():
                file.chmod(file.stat().st_mode & 0o700)


def _why_not_beside_the_settings(config: Config) -> str:
    folder, database = config.env_file.resolve().parent, backend_for(config.database_url)
    if folder.is_relative_to(config.home.resolve()):
        return f"{folder} is in the data folder, where a key would protect nothing"
    lasts_as_long = isinstance(database, Sqlite) and _device(database.path.parent) == _device(folder)
    if any(map(os.path.exists, CONTAINER_MARKS)) and _device(folder) == _device(Path("/")) and not lasts_as_long:
        return f"{folder} will go with this container, while the database stays"
    return ""


def _device(folder: Path) -> int:
    return folder.stat().st_dev
