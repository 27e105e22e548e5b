"""Files that a command writes unasked beside its output, and that a user may then edit."""

import hashlib
from itertools import count
from pathlib import Path

from dlshogi_py.util.errors import UserError, first_line
from dlshogi_py.util.files import read_bytes, write_whole
from dlshogi_py.util.notes import notify

_MAX_BYTES = 1 << 31


def _digest(content: bytes | None) -> str:
    return "none" if content is None else hashlib.sha256(content).hexdigest()


def _content(path: Path) -> bytes | None:
    return read_bytes(path, _MAX_BYTES) if path.exists() else None


def keep_copy(path: Path, suffix: str) -> Path:
    """Under the first name with that suffix which holds nothing else."""
    content = read_bytes(path, _MAX_BYTES)
    copies = (Path(f"{path}{f'.{n}' * (n > 1)}{suffix}") for n in count(1))
    write_whole(copy := next(x for x in copies if _content(x) in (None, content)), content)
    return copy


def publish(path: Path, content: bytes | None) -> None:
    """Write it, or with None delete it. A hidden file remembers what was last written.

    An edited file stays while there is nothing new to write. Then it is kept as a copy.
    """
    record = path.with_name(f".{path.name}.sha256")
    ours = (_content(record) or b"none").decode("ascii", "replace").split()
    found, wanted = _digest(_content(path)), _digest(content)
    if found not in (*ours, "none", wanted):
        if ours == [wanted]:
            return notify(f"{path} is not as this program wrote it, and is left as it is")
        notify(f"{path} is replaced, and what it held is kept in {keep_copy(path, '.bak')}")
    try:
        if found != wanted:
            write_whole(record, f"{found} {wanted}".encode())  # true wherever a kill comes
            path.unlink() if content is None else write_whole(path, content)
        record.unlink(missing_ok=True) if content is None else write_whole(record, wanted.encode())
    except OSError as error:
        raise UserError(f"cannot delete {path}: {first_line(error)}") from error
