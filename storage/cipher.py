"""Encryption of text columns, with Fernet. A database is either wholly encrypted or not at all."""

from weakref import WeakKeyDictionary

from cryptography.fernet import Fernet
from sqlalchemy import Dialect, Text, TypeDecorator

from storage.errors import StorageError

# A column type sees only the dialect, of which each SQLAlchemy engine has its own.
CIPHERS: WeakKeyDictionary[Dialect, Fernet] = WeakKeyDictionary()


class Secret(TypeDecorator[str]):
    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        if value is None:
            return None
        value = value.replace("\0", "\ufffd")  # PostgreSQL's text cannot hold it
        cipher = CIPHERS.get(dialect)
        return cipher.encrypt(value.encode()).decode() if cipher else value

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        cipher = CIPHERS.get(dialect)
        return cipher.decrypt(value).decode() if cipher and value is not None else value


def new_key() -> str:
    return Fernet.generate_key().decode()


def cipher_for(key: str) -> Fernet:
    try:
        return Fernet(key)
    except ValueError:
        raise StorageError("STAYTRUE_KEY is not a key. Use the 44 characters that `staytrue init` wrote.") from None
