"""From a table of examples to a promoted Wide & Deep model."""

from widedeep.support.environment import quieten_libraries

__version__ = "0.1.0"

quieten_libraries()
