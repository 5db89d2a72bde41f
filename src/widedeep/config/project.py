"""Where a project keeps its files."""

import os
from dataclasses import dataclass
from pathlib import Path

from widedeep.support.errors import InputError


@dataclass(frozen=True)
class Project:
    """`root` holds conf/ and the data. `home` holds the stores and caches.

    They differ under `dvc exp run --temp` and `--queue`, which work in a copy that is then thrown away.
    """

    root: Path
    home: Path

    @classmethod
    def at(cls, root: Path) -> "Project":
        root = root.resolve()
        real_repository = os.environ.get("DVC_ROOT") if os.environ.get("DVC_EXP_NAME") else None
        repository = next((folder for folder in (root, *root.parents) if (folder / ".dvc").is_dir()), None)
        if real_repository and repository:
            return cls(root, Path(real_repository).resolve() / root.relative_to(repository))
        return cls(root, root)

    @classmethod
    def find(cls, *, required: bool = True) -> "Project":
        """The project that the working folder is in. If there is none and none is required, that folder itself."""
        here = Path.cwd()
        for folder in (here, *here.parents):
            if (folder / "conf" / "config.yaml").is_file():
                return cls.at(folder)
        if required:
            raise InputError(f"There is no conf/config.yaml in or above {here}. Go to a project, or run widedeep init.")
        return cls.at(here)

    @property
    def conf(self) -> Path:
        return self.root / "conf"

    @property
    def params(self) -> Path:
        return self.root / "params.yaml"

    @property
    def stamps(self) -> Path:
        return self.root / ".stamps"

    @property
    def splits(self) -> Path:
        return self.root / "data" / "splits"

    @property
    def encoded(self) -> Path:
        return self.root / "data" / "encoded"

    @property
    def model(self) -> Path:
        return self.root / "model"

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def local(self) -> Path:
        """State that git and DVC ignore."""
        return self.home / ".widedeep"

    @property
    def cache(self) -> Path:
        """Caches, which may be deleted between runs."""
        return self.local / "cache"

    @property
    def digest_memo(self) -> Path:
        return self.cache / "digests"

    @property
    def checkpoints(self) -> Path:
        return self.local / "checkpoints"
