class EngineError(Exception):
    """A fault that the owner can mend. The message names the cause and the next step."""


class BusyError(EngineError):
    """Too many turns are already waiting."""


class SilenceError(EngineError):
    """The model ran, but wrote nothing that could be sent."""
