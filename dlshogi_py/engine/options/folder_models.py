"""The option `Folder_Model`: models that lie in the engine's folder, for a GUI's list."""

import sys
from pathlib import Path
from urllib.parse import quote, unquote

NONE = "none"
# A downloaded model is often unpacked into a folder of its own.
_PLACES = ("*", "models/*", "models/*/*")


def _folder() -> Path:
    """The Windows zip's, which holds its Python, or the one that holds the virtual environment."""
    return Path(sys.prefix).parent


def offered_models() -> list[str]:
    """Spelt as in a URL, since a choice in USI is one word of ASCII."""
    folder = _folder()
    found = (path for place in _PLACES for path in folder.glob(f"{place}.[oO][nN][nN][xX]"))
    names = (path.relative_to(folder).as_posix() for path in found)
    return sorted(quote(name, errors="surrogateescape") for name in names)


def offered_path(choice: str) -> Path:
    return _folder() / unquote(choice, errors="surrogateescape")
