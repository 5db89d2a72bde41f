"""Lists of names, as they are typed on a command line."""

import csv
from collections.abc import Sequence


def listed_names(texts: Sequence[str]) -> list[str]:
    """The names in texts such as `a,b`. One that holds a comma stands in double quotes."""
    names = (name.strip() for row in csv.reader(texts, skipinitialspace=True) for name in row)
    return list(dict.fromkeys(filter(None, names)))
