class StorageError(Exception):
    """A fault that the owner can mend. The message names the cause and the next step."""
