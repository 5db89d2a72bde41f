"""JSON, from a file or a request, read so that nothing is lost."""

import json
import re
from collections import Counter
from typing import Any

from widedeep.sources.problems import shown

_LONG_WHOLE_NUMBER = re.compile(r"\d{16}\.0+(?![\deE])")


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    if len(values) < len(pairs):
        raise ValueError(f"the key {shown(Counter(key for key, _ in pairs).most_common(1)[0][0])} is there twice")
    return values


def _with_every_digit(number: str) -> int | float:
    """An id such as 1234567890123456789.0 has more digits than a float."""
    return int(number.partition(".")[0]) if _LONG_WHOLE_NUMBER.search(number) else float(number)


_USUAL = json.JSONDecoder(object_pairs_hook=_unique_keys)
_EXACT = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_float=_with_every_digit)  # slower


def decode_json(text: str) -> Any:
    """Raises ValueError for what isn't JSON, and for a key that is there twice."""
    return (_EXACT if ".0" in text and _LONG_WHOLE_NUMBER.search(text) else _USUAL).decode(text)
