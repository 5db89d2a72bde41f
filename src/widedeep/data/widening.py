"""The same splits with further columns of their source files, such as one that the model doesn't read."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from widedeep.core.config.data import DataConfig
from widedeep.core.config.input_type import InputType
from widedeep.core.errors import InputError
from widedeep.core.terminal import silenced
from widedeep.data.examples import examples_of
from widedeep.data.ingest import ingest
from widedeep.data.splits.folder import Splits
from widedeep.data.splits.parts import stored_types


def widened(splits: Splits, data: DataConfig, further: Mapping[str, InputType], root: Path, out: Path) -> Splits:
    """Ingests the files under `root` again, into `out`. The further columns play no part in the split."""
    name, known = next(iter(further)), list(stored_types(data))
    if examples_of(data).are_made:
        raise InputError(f"the examples are made from a log, and have no column {name!r}.")
    with silenced():  # its warnings were given the first time
        wide = ingest(data.with_further(further), root, out)
    for split in (split for split in splits.names if split.startswith("test")):
        if not np.array_equal(wide.row_hashes(split, known), splits.row_hashes(split, known)):
            raise InputError(f"the test split lacks {name!r}, and its source files have changed.")
    return wide
