"""Chats' key-value caches on disk, so that a long chat is not read again after a restart or after others' turns.

A file holds one block of a prompt. Its name and its key are made from the owner's key and from every token up to the
block's end. So it cannot be stale, and once any of that text has been deleted, nobody can open it.
"""

import hmac
import logging
import os
import shutil
import time
from array import array
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

log = logging.getLogger(__name__)

BLOCK_TOKENS = 64  # 2.4 MB with the default model
KEPT_SECONDS = 7 * 86_400  # from a chat's last use
LEAST_FREE_BYTES = 2 * 10**9  # the database needs the disk more
NONCE_BYTES = 12


@dataclass(frozen=True)
class Block:
    end: int  # in its prompt's tokens
    file: Path
    cipher: AESGCM

    def read(self) -> bytes | None:
        """A file that a kill cut short is deleted, so that it is written anew."""
        with suppress(OSError):
            sealed = memoryview(self.file.read_bytes())
            with suppress(InvalidTag, ValueError):
                return self.cipher.decrypt(sealed[:NONCE_BYTES], sealed[NONCE_BYTES:], None)
            self.file.unlink()
        return None


class SavedChats:
    def __init__(self, folder: Path, key: str, budget_bytes: int) -> None:
        self._folder, self._key, self._budget = folder, key.encode(), budget_bytes

    def blocks(self, model: str, conversation: int, tokens: Sequence[int]) -> list[Block]:
        """Those that `tokens` fill, whether or not they are saved."""
        blocks, so_far = [], hmac.new(self._key, f"saved chats {model}\n".encode(), "sha512")
        for end in range(BLOCK_TOKENS, len(tokens) + 1, BLOCK_TOKENS):
            so_far.update(array("q", tokens[end - BLOCK_TOKENS : end]))
            digest = so_far.digest()
            blocks.append(Block(end, self._folder / str(conversation) / digest[32:48].hex(), AESGCM(digest[:32])))
        return blocks

    def write(self, block: Block, states: bytes) -> bool:
        """Returns False if the disk or the budget has no room for the chat as far as this block."""
        with _if_possible():
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            fits = len(states) * block.end / BLOCK_TOKENS < self._budget
            if fits and shutil.disk_usage(self._folder).free > LEAST_FREE_BYTES:
                block.file.parent.mkdir(exist_ok=True)
                block.file.write_bytes((nonce := os.urandom(NONCE_BYTES)) + block.cipher.encrypt(nonce, states, None))
                return True
        return False

    def keep_only(self, conversation: int, blocks: Sequence[Block]) -> None:
        with _if_possible():
            for file in set((self._folder / str(conversation)).glob("*")) - {block.file for block in blocks}:
                file.unlink()

    def trim(self) -> None:
        """The chats that have been quiet the longest go first."""
        with _if_possible():
            room, oldest = self._budget, time.time() - KEPT_SECONDS
            for chat in sorted(self._folder.glob("*"), key=lambda one: -one.stat().st_mtime_ns):
                room -= sum(file.stat().st_size for file in chat.iterdir())
                if room < 0 or chat.stat().st_mtime < oldest:
                    shutil.rmtree(chat)

    def erase(self, conversations: Collection[int] | None) -> None:
        for folder in [self._folder] if conversations is None else (self._folder / str(one) for one in conversations):
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _if_possible() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        log.info("Chats' caches on disk cannot be changed: %s", error)
