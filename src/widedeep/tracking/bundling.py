"""What a logged model takes along to another machine: this package's code, and the versions of its libraries."""

import re
import shutil
import zipfile
from collections.abc import Iterable
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

LOADER = "widedeep_loader"
# What scoring a frame may import, and MLflow's scoring server.
LIBRARIES = (
    "google-crc32c",
    "mlflow-skinny",
    "numpy",
    "onnxruntime",
    "pandas",
    "polars",
    "pyarrow",
    "pydantic",
    "pyfarmhash",
    "python-dateutil",
    "rich",
    "ruamel.yaml",
)
_TENSORFLOW = ("tensorflow", "tensorflow-cpu")  # of which one is installed
_PACKAGE = Path(__file__).parent.parent


def write_code(folder: Path) -> list[Path]:
    """The loader and the package. A wheel among the requirements would do, but MLflow's Dockerfile can't find one."""
    loader, archive = folder / f"{LOADER}.py", folder / "widedeep.zip"
    shutil.copyfile(Path(__file__).with_name(loader.name), loader)
    with zipfile.ZipFile(archive, "w") as zipped:
        for path in sorted(_PACKAGE.rglob("*.py")):
            entry = zipfile.ZipInfo(path.relative_to(_PACKAGE.parent).as_posix())  # with no time, so that it repeats
            zipped.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED)
    return [loader, archive]


@cache
def pinned_requirements(*, with_tensorflow: bool) -> tuple[str, ...]:
    """The installed version of each library that scoring needs, and of each that those need."""
    pins: dict[str, str] = {}
    pending = [*LIBRARIES, *(_TENSORFLOW if with_tensorflow else ())]
    while pending:
        if (name := canonicalize_name(pending.pop())) not in pins:
            try:
                found = distribution(name)
            except PackageNotFoundError:
                continue
            pins[name] = found.version.partition("+")[0]  # no index has a local build
            pending += _needed_everywhere(found.requires or ())
    return tuple(f"{name}=={version}" for name, version in sorted(pins.items()))


def _needed_everywhere(requirements: Iterable[str]) -> list[str]:
    """What only some platforms need is left to pip, as the model may be served on another."""
    parsed = (Requirement(text) for text in requirements if not re.search(r";.*(extra|platform|os_name)", text))
    return [needed.name for needed in parsed if not needed.marker or needed.marker.evaluate()]
