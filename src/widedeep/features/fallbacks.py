"""What a model keeps in order to score rows with values that training can't have taught it."""

import base64
import zlib
from collections.abc import Iterable

import numpy as np
from pydantic import BaseModel

from widedeep.core.columns.base import RawKey
from widedeep.core.config.schema import Config


class Correction(BaseModel, frozen=True):
    """How to calibrate the raw logits of a row in which these columns are hidden. It has numbers for each logit."""

    columns: list[str]
    slope: list[float]
    shift: list[float]


class Fallbacks(BaseModel, frozen=True):
    """`model.id_dropout` applies these, and `model.training.fallbacks` fits them."""

    missing: list[str]  # the inputs that training had hardly any missing value of
    untrained: dict[str, str]  # by column, a packed flag for each id that too few training rows had
    shares: dict[str, list[float]]  # of each id of an indicator, which stand in for a hidden one
    centre: list[float]  # the raw logits of a row about which nothing is known
    corrections: list[Correction]


def pack_flags(flags: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(np.packbits(flags).tobytes())).decode()


def unpack_flags(packed: str, count: int) -> np.ndarray:
    return np.unpackbits(np.frombuffer(zlib.decompress(base64.b64decode(packed)), np.uint8), count=count).astype(bool)


def hidden_columns(config: Config, missing: Iterable[str], untrained: Iterable[str]) -> list[list[str]]:
    """The used columns to hide for each input when it is missing, and then for each column at an untrained id."""
    columns = config.features.columns

    def depending_on(name: str) -> list[str]:
        own = [] if columns[name].parts(columns) else columns[name].category_sources
        parts = [name, *(RawKey(source=source) for source in own)]
        return [n for n in config.used_columns if n == name or any(p in parts for p in columns[n].parts(columns))]

    sources = {name: columns[name].sources(columns) for name in config.used_columns}
    readers = [[name for name in sources if source in sources[name]] for source in missing]
    return [sorted(names) for names in (*readers, *map(depending_on, untrained))]
