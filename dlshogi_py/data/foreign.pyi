from collections.abc import Callable

class PackReader:
    def __init__(self, reject: Callable[[str, str], None]) -> None:
        """`reject` hears each fault's reason and detail."""

    def feed(self, chunk: bytes) -> list[tuple[bytes, int, str]]:
        """The games that `chunk` completes, each with its first move's number and its ending."""

    def finish(self) -> None:
        """Report a tail that is cut off."""

class CacheReader:
    """Each position becomes a game of one move. A long index waits in a temporary file."""

    def __init__(self, reject: Callable[[str, str], None]) -> None: ...
    def feed(self, chunk: bytes) -> list[bytes]: ...
    def finish(self) -> list[bytes]: ...
