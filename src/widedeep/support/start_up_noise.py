"""Dropping the notices that TensorFlow's libraries print as they load, before they read TF_CPP_MIN_LOG_LEVEL.

They appear on processors for which TensorFlow turns oneDNN on, and the only setting that stops them turns it off.
"""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

_NOTICE = re.compile(rb"^(WARNING: All log messages before absl::InitializeLog|I\d{4} [\d:.]+ +\d+ ).*\n", re.MULTILINE)


@contextmanager
def without_notices() -> Iterator[None]:
    """Holds back what is written to standard error, and then passes all else on."""
    with tempfile.TemporaryFile() as held, os.fdopen(os.dup(2), "wb") as terminal:
        os.dup2(held.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(terminal.fileno(), 2)
            held.seek(0)
            terminal.write(_NOTICE.sub(b"", held.read()))


class _QuietLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        with without_notices():
            super().exec_module(module)


class _QuietFinder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name == "tensorflow" and sys.__stderr__ else None
        if not (spec and isinstance(spec.loader, SourceFileLoader)):
            return None
        spec.loader = _QuietLoader(name, spec.loader.path)
        return spec


def import_tensorflow_quietly() -> None:
    """Filter the notices out of a later `import tensorflow`, which most commands put off or never need."""
    if _QuietFinder not in sys.meta_path:
        sys.meta_path.insert(0, _QuietFinder)
