"""Importing TensorFlow, Keras and MLflow quickly and quietly, in widedeep's own processes.

The first two try to import libraries that they can do without, and which take longer than all the rest. Those are
hidden while they load, and can be imported as usual afterwards.
"""

import gc
import os
import sys
from contextlib import nullcontext
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from widedeep.support.start_up_noise import without_notices

_HIDDEN = {
    "tensorflow": ("keras.src.optimizers",),  # and with it Keras, which encoding doesn't need
    "keras": ("matplotlib", "scipy.signal", "sklearn"),  # for its plots, audio files and scikit-learn wrappers
    "mlflow": (),
}


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        modules: dict[str, Any] = sys.modules
        hidden = [name for name in _HIDDEN[self.name] if name not in modules]
        is_noisy = self.name == "tensorflow" and sys.__stderr__ and os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "0"
        modules |= dict.fromkeys(hidden)  # importing a name that is None there fails
        collects = gc.isenabled()
        gc.disable()  # they make millions of objects, and none of them is garbage
        try:
            with without_notices() if is_noisy else nullcontext():
                super().exec_module(module)
        finally:
            for name in hidden:
                del modules[name]
            gc.freeze()
            if collects:
                gc.enable()


class _Finder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name in _HIDDEN else None
        if not (spec and isinstance(spec.loader, SourceFileLoader)):
            return None
        spec.loader = _Loader(name, spec.loader.path)
        return spec


def lighten_imports() -> None:
    """For later imports, as most commands put them off or never need them."""
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
