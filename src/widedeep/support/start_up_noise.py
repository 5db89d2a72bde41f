"""Dropping the notices that TensorFlow's libraries print as they load, before they read TF_CPP_MIN_LOG_LEVEL.

They appear on processors for which TensorFlow turns oneDNN on, and the only setting that stops them turns it off.
"""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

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
