"""Opening an encrypted database, and encrypting a plain one, at any revision."""

import logging
import sqlite3
from typing import Any

from cryptography.fernet import Fernet, InvalidToken
from sqlalchemy import Connection, Text, bindparam, inspect, select, type_coerce, update
from sqlalchemy.exc import DatabaseError

from storage.backends.protocol import Backend
from storage.cipher import CIPHERS, Secret, cipher_for
from storage.errors import StorageError
from storage.repositories.state import State
from storage.schema import revision_of
from storage.tables import Base

log = logging.getLogger(__name__)

BATCH_ROWS = 2000
KEY_CHECK = "key_check"  # a state: a known word, encrypted
UNREBUILT = "unrebuilt"  # a state that stays until the file has no page left from before it was encrypted


def is_encrypted(backend: Backend) -> bool:
    """False too of one that cannot be read, which opening it will explain."""
    try:
        return bool(revision_of(backend) and _state(backend, KEY_CHECK))
    except (DatabaseError, sqlite3.DatabaseError):
        return False


def unlock(backend: Backend, key: str | None) -> None:
    """From now on `backend` reads and writes text through `key`. A plain database is first encrypted with it."""
    check = _state(backend, KEY_CHECK)
    if not key:
        if check:
            raise StorageError(f"{backend.name} is encrypted, and STAYTRUE_KEY is not set. Put the key back in .env.")
        return
    cipher = cipher_for(key)
    try:
        cipher.decrypt(check or _encrypt(backend, cipher))
    except InvalidToken:
        raise StorageError(f"STAYTRUE_KEY is not the key that {backend.name} was encrypted with.") from None
    CIPHERS[backend.pool.dialect] = cipher
    if _state(backend, UNREBUILT) and backend.rebuild():
        with backend.pool.begin() as connection:
            State(connection).delete(UNREBUILT)


def _state(backend: Backend, name: str) -> str | None:
    with backend.pool.execution_options(reading=True).connect() as connection:
        return State(connection).get(name)


def _encrypt(backend: Backend, cipher: Fernet) -> str:
    """In one transaction, so that a kill or a full disk leaves it plain and whole. Returns the key's check."""
    try:
        with backend.pool.begin() as connection:
            state = State(connection)
            if check := state.get(KEY_CHECK):  # another process was first
                return check
            tables = [table for table in Base.metadata.sorted_tables if inspect(connection).has_table(table.name)]
            columns = [column for table in tables for column in table.columns if isinstance(column.type, Secret)]
            if values := sum(_rewrite(connection, column, cipher) for column in columns):
                state.set(UNREBUILT, "1")
            state.set(KEY_CHECK, check := cipher.encrypt(b"staytrue").decode())
    except DatabaseError as error:
        raise StorageError(
            f"{backend.name} could not be encrypted ({error.orig}), and is as it was. That takes free disk of about "
            "five times its size. Make room, and start again."
        ) from error
    if values:
        log.info("%s is now encrypted. Keep a copy of STAYTRUE_KEY: it cannot be opened without.", backend.name)
    return check


def _rewrite(connection: Connection, column: Any, cipher: Fernet) -> int:
    """Returns how many values it encrypted."""
    table, last, count = column.table, 0, 0
    plain = select(table.c.id, type_coerce(column, Text)).where(column.is_not(None)).order_by(table.c.id)
    statement = update(table).where(table.c.id == bindparam("row")).values({column: bindparam("value", type_=Text)})
    while rows := connection.execute(plain.where(table.c.id > last).limit(BATCH_ROWS)).all():
        values = [{"row": row, "value": cipher.encrypt(text.encode()).decode()} for row, text in rows]
        connection.execute(statement, values)
        last, count = rows[-1][0], count + len(rows)
    return count
