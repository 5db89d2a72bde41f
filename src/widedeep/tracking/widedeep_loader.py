"""The module that a logged model names. A copy lies in its code/, beside widedeep.zip, and MLflow imports that.

The archive goes last on the path. An installed widedeep reads every earlier model, and so is the better choice where
there is one: a process that loads a model keeps its own widedeep, and several models don't run the oldest one's code.
"""

import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any


def _load_pyfunc(data_path: str) -> Any:
    if not (found := find_spec("widedeep")) or not found.origin:  # a mere folder of that name has no origin
        sys.path.append(str(Path(__file__).with_name("widedeep.zip")))
    from widedeep.tracking import pyfunc

    return pyfunc._load_pyfunc(data_path)
