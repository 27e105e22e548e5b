from collections.abc import Callable

class Validator:
    def __init__(self, kind: str, reject: Callable[[str, str], None]) -> None:
        """`kind` is hcp, hcpe, psv or hcpe3. `reject` hears each fault's reason and detail."""

    def feed(self, chunk: bytes) -> list[bytes]:
        """The sound games that `chunk` completes, or for the other kinds, runs of records."""

    def finish(self) -> None:
        """Report a tail that is cut off."""
