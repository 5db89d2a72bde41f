"""Hashes of the rows that a model learned from, to tell later whether it has seen the rows that it is judged on."""

import json
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from widedeep.config.schema import Config
from widedeep.sources.hashing import row_hashes
from widedeep.sources.splits import Splits

FORMAT_VERSION = 1
MAX_HASHES = 1_000_000
_HIGHEST = 2**64 - 1


@dataclass(frozen=True)
class SeenRows:
    """Every hash up to `limit`. Of many rows that is a sample, and any other rows can be sampled the same way."""

    columns: list[str]
    hashes: np.ndarray  # sorted
    limit: int = _HIGHEST
    is_complete: bool = True  # false if the rows of a model that it was warm-started from are unknown

    def joined(self, hashes: np.ndarray, limit: int = _HIGHEST, *, is_complete: bool = True) -> "SeenRows":
        limit = min(limit, self.limit)
        both = np.concatenate([self.hashes, hashes])
        # NumPy's own union takes over ten times as long.
        kept = pl.Series(both[both <= np.uint64(limit)]).sort().unique(maintain_order=True).to_numpy()
        if len(kept) > MAX_HASHES:
            kept, limit = kept[:MAX_HASHES], int(kept[MAX_HASHES - 1])
        return SeenRows(self.columns, kept, limit, self.is_complete and is_complete)

    def share_of(self, batches: Iterable[pl.DataFrame]) -> float | None:
        """The share of these canonical rows that the model has seen. None if too few are in the sample to tell."""
        hashes = np.concatenate([row_hashes(batch, self.columns) for batch in batches])
        sampled = hashes[hashes <= np.uint64(self.limit)]
        return float(np.isin(sampled, self.hashes).mean()) if len(sampled) else None


def identifying_columns(config: Config) -> list[list[str]]:
    """What tells rows apart: all that a split holds, an id or a time included; and the inputs, which any file has."""
    column = config.data.split.column
    stored = sorted({*config.data.own_types, *([column] if column else [])})
    needed = sorted(config.data.key_types if config.data.events else config.required_types)
    return [stored] if stored == needed else [stored, needed]


def hash_seen_rows(config: Config, splits: Splits, inherited: Sequence[SeenRows] | None) -> list[SeenRows]:
    """`inherited` is that of the model that this one was warm-started from, or None if there is no such model."""
    found = [SeenRows(columns, np.zeros(0, np.uint64)) for columns in identifying_columns(config)]
    for split in ("train", "validation"):  # early stopping learns from the validation rows too
        for batch in splits.batches(split, [name for seen in found for name in seen.columns], rows=1 << 18):
            found = [seen.joined(row_hashes(batch, seen.columns)) for seen in found]
    return found if inherited is None else [_with_inherited(seen, inherited) for seen in found]


def _with_inherited(seen: SeenRows, inherited: Sequence[SeenRows]) -> SeenRows:
    if parent := next((item for item in inherited if item.columns == seen.columns), None):
        return seen.joined(parent.hashes, parent.limit, is_complete=parent.is_complete)
    return replace(seen, is_complete=False)


def save_seen_rows(seen: Sequence[SeenRows], path: Path) -> None:
    sets = [{"columns": item.columns, "limit": item.limit, "is_complete": item.is_complete} for item in seen]
    about = json.dumps({"format_version": FORMAT_VERSION, "sets": sets})
    np.savez(path, *(item.hashes for item in seen), about=np.array(about))


def load_seen_rows(path: Path | None) -> list[SeenRows]:
    """Empty if the file is absent or can't be read, which only means that the rows are unknown."""
    if path is None:
        return []
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            about = json.loads(arrays["about"].item())
            sets = about["sets"] if about["format_version"] == FORMAT_VERSION else []
            return [SeenRows(hashes=arrays[f"arr_{index}"], **item) for index, item in enumerate(sets)]
    except (EOFError, ValueError, KeyError, zipfile.BadZipFile):
        return []
