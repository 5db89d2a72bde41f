"""From a table of examples to a promoted Wide & Deep model.

model = widedeep.fit(frame, label="Churn")
model.predict(new_rows)
"""

from importlib import import_module
from typing import TYPE_CHECKING

from widedeep.support.environment import quieten_libraries
from widedeep.support.errors import InputError

__all__ = ["InputError", "Model", "__version__", "fit", "load"]
__version__ = "0.1.0"

_LOADED_ON_USE = {"fit": "widedeep.api.fitting", "load": "widedeep.api.model", "Model": "widedeep.api.model"}

if TYPE_CHECKING:
    from widedeep.api.fitting import fit
    from widedeep.api.model import Model, load
else:

    def __getattr__(name: str) -> object:
        if name not in _LOADED_ON_USE:
            raise AttributeError(f"module 'widedeep' has no attribute {name!r}")
        return getattr(import_module(_LOADED_ON_USE[name]), name)

    def __dir__() -> list[str]:
        return __all__


quieten_libraries()
