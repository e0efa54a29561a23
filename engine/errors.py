class EngineError(Exception):
    """A fault that the owner can mend. The message names the cause and the next step."""


class BusyError(EngineError):
    """Too many turns are already waiting."""
