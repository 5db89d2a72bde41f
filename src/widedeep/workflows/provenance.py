"""What a model records of its training, besides its settings and its data, so that `reproduce` can repeat it."""

import platform
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import numpy as np

from widedeep.core import __version__
from widedeep.core.config.schema import Config
from widedeep.core.digests import digest_of, file_digest
from widedeep.serving.folder import Record
from widedeep.workflows.fingerprints import LIBRARIES, PACKAGES, outside_files

_SOURCES = Path(__file__).parents[1]


def with_provenance(record: Record, config: Config, root: Path, workers: int) -> Record:
    paths = {key: root / name for key, name in named_files(config).items()}
    files = {key: file_digest(path) for key, path in paths.items() if path.is_file()}  # a Dask worker lacks some
    return record.model_copy(update={"files": files, "environment": _environment() | {"workers": str(workers)}})


def named_files(config: Config) -> dict[str, str]:
    """The vocabulary files and pretrained vectors, by their settings' keys. A model holds a copy of its model_fn."""
    plain = config.model_copy(update={"model": config.model.model_copy(update={"model_fn": None})})
    return {key: str(path) for step in ("prepare", "train") for key, path in outside_files(step, plain, Path())}


@cache
def _environment() -> dict[str, str]:
    modules = sorted(path for package in PACKAGES["train"] for path in (_SOURCES / package).rglob("*.py"))
    found = {"widedeep": f"{__version__} (code {digest_of(list(map(file_digest, modules)))[:8]})"}
    for library in (*LIBRARIES["train"], "tensorflow-cpu"):
        with suppress(PackageNotFoundError):
            found[library.removesuffix("-cpu")] = version(library)
    # Kernels choose their instructions by the processor, and so the order of their sums.
    instructions = np.show_config(mode="dicts").get("SIMD Extensions", {}).get("found", [])[-1:]
    return found | {"processor": " ".join([platform.system(), platform.machine(), *instructions])}
