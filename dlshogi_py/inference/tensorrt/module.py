"""Imports TensorRT 10, 11 or TensorRT-RTX, and turns its failures into our errors."""

import importlib
import re
from collections import deque
from functools import cache
from typing import Any

from dlshogi_py.util.errors import UserError, first_line, install_command
from dlshogi_py.util.notes import notify

# The oldest that serves, and the first that is too new. 10.0 cannot share memory between contexts.
_RELEASES = {"tensorrt": ((10, 1), (12, 0)), "tensorrt_rtx": ((1, 0), (2, 0))}
_MAX_WARNINGS = 5
_HARMLESS = re.compile("Converting conv .* scales to fp32")  # said of every INT8 graph


@cache
def _logger_of(module: Any) -> Any:
    """TensorRT keeps its first logger and ignores later ones, so there is one, never freed."""
    serious = (module.ILogger.Severity.INTERNAL_ERROR, module.ILogger.Severity.ERROR)

    class Logger(module.ILogger):  # type: ignore[misc]
        def __init__(self) -> None:
            module.ILogger.__init__(self)
            self.errors: list[str] = []
            self.warnings: deque[str] = deque(maxlen=1000)  # nobody reads them during play
            self.others: list[str] | None = None

        def log(self, severity: object, message: str) -> None:
            if severity in serious:
                self.errors.append(message)
                return
            if severity == module.ILogger.Severity.WARNING:
                self.warnings.append(message)
            if self.others is not None:
                self.others.append(message)

    return Logger()


class TensorRt:
    """One of NVIDIA's modules, and a logger that keeps what it says for our error messages."""

    def __init__(self, module: Any, *, verbose: bool = False) -> None:
        self.api = module
        self.product = str(module.__name__)
        self.version = str(module.__version__)
        self.is_rtx = self.product == "tensorrt_rtx"
        self.verbose = verbose
        self.release = tuple(map(int, self.version.split(".")[:2]))
        oldest, too_new = _RELEASES[self.product]
        if not oldest <= self.release < too_new:
            raise UserError(
                f"{self.product} {self.version} is not supported; "
                "install TensorRT 10.8 to 11, or TensorRT-RTX 1"
            )
        self.logger = _logger_of(module)
        self.errors: list[str] = self.logger.errors
        self.log: list[str] = []  # everything else that it says, if verbose

    def checked(self, result: Any, action: str) -> Any:
        """TensorRT reports failure with None or False, and the cause through the logger."""
        if result is None or result is False:
            # Later messages are often only consequences of the first.
            cause = next(iter("\n".join(self.errors).strip().splitlines()), "it gave no reason")
            self.errors.clear()
            raise UserError(f"TensorRT could not {action}: {cause}")
        return result

    def report_warnings(self) -> None:
        """Pass on those since the last call. They tell of fall-backs that cost speed."""
        lines = (text.strip().partition("\n")[0][:300] for text in list(self.logger.warnings))
        different = [line for line in dict.fromkeys(lines) if not _HARMLESS.search(line)]
        self.logger.warnings.clear()
        for line in different[:_MAX_WARNINGS]:
            notify(f"{self.product} warns: {line}")
        if more := different[_MAX_WARNINGS:]:
            notify(f"{self.product} gave {len(more)} more warnings")

    def create(self, class_name: str) -> Any:
        self.errors.clear()
        self.logger.others = self.log if self.verbose else None
        try:
            made = getattr(self.api, class_name)(self.logger)
        except TypeError:  # how the bindings report that there is no driver
            made = None
        return self.checked(made, "start (is an NVIDIA driver installed?)")


def import_tensorrt() -> TensorRt:
    problems = []
    for name in _RELEASES:
        try:
            return TensorRt(importlib.import_module(name))
        except (ImportError, OSError, UserError) as error:
            problems.append(first_line(error))
    raise UserError(
        f"cannot import TensorRT ({'; '.join(problems)}); "
        f"run {install_command('tensorrt')}, or the same for tensorrt-rtx"
    )
