class EngineError(Exception):
    """A fault that the owner can mend. The message names the cause and the next step."""


class BusyError(EngineError):
    """Too many turns are already waiting."""


class SilenceError(EngineError):
    """The model ran, but wrote nothing that could be sent."""


class DeclinedError(SilenceError):
    """The model, or its server, would not write the reply."""


class ServerError(EngineError):
    """An outside model server failed."""

    def __init__(self, cause: str, *, passing: bool = False, lone: bool = False, wait: float = 0) -> None:
        super().__init__(cause)
        self.passing = passing  # it may work if asked again
        self.lone = lone  # it may be this one request, and other chats' may work
        self.wait = wait  # the seconds that the server asked for


class MediaError(EngineError):
    """A voice note or a picture is no good. The message is for whoever sent it."""
