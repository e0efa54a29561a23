class StorageError(Exception):
    """A fault that the owner can mend. The message names the cause and the next step."""


class OccupiedError(StorageError):
    """Another process has the database to itself, or keeps this one from that."""
