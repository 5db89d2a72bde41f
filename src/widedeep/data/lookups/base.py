"""The interface of a lookup."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import polars as pl

from widedeep.core.config.data import DataConfig
from widedeep.core.config.file_format import FileFormat
from widedeep.data.formats.paths import resolve_files, source_name

Rereadable = Callable[[], Iterable[pl.DataFrame]]  # each call gives the same batches of rows again


class Status(NamedTuple):
    """Of a file. Any change to the file changes it."""

    size: int
    modified: int
    changed: int


def status_of(path: Path) -> Status:
    status = path.stat()
    return Status(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@dataclass(frozen=True)
class TableSource:
    """The files that a lookup is made from: how the settings describe them, and those that have been found."""

    title: str
    patterns: list[str]
    columns: list[str]  # by which a file is recognized
    format: FileFormat
    files: dict[Path, str] = field(default_factory=dict)  # with what messages call them
    statuses: dict[Path, Status] = field(default_factory=dict, init=False, compare=False)  # when they were found

    def __post_init__(self) -> None:
        self.statuses.update({path: status_of(path) for path in self.files})

    def __str__(self) -> str:
        return f"{self.title} {', '.join(self.patterns) or 'that it was fitted on'} (columns {', '.join(self.columns)})"

    def found_in(self, root: Path) -> Self:
        return replace(self, files={path: source_name(path, root) for path in resolve_files(self.patterns, root)})


class Misses(NamedTuple):
    """How many rows a lookup had nothing for, which `ingest` warns of."""

    unknown: int = 0  # their key isn't in the table
    example: str = ""  # the first such key
    early: int = 0  # they are older than their key's first entry


class Lookup(ABC):
    """Adds inputs to a row from other data, as that data was at the row's time.

    A side table gives an order the price that its product had that day. An event log gives it the items that its
    customer took before. In general:

        inputs(row) = f(the entries that have the row's key and were known at the row's time)

    So no entry after a row's time may change its inputs, which the contract suite checks. A row without a time gets
    the latest values. `Timeline` is the index for finding such entries.

    `read` and `store` make the stored form from files, and `fill` adds the inputs from it. Training and scoring use
    the same three, so newer files reach a trained model by being stored again, which `TableFinder` sees to.

    To add a kind, give `DataConfig.lookups` its section of settings, and register the class in `tables.LOOKUPS`.
    """

    # Whether it is made of the examples' own rows. Then any new row may change any other row's inputs.
    reads_examples: ClassVar[bool] = False
    # Whether a row without entries is ordinary, as a customer without complaints is, and so gets no warning.
    expects_misses: ClassVar[bool] = False
    origin: TableSource | None = None  # the files whose entries it has, if `TableFinder` found it

    def __init__(self, settings: Any, config: DataConfig, folder: Path, earlier: Sequence["Lookup"]) -> None:
        """Reads nothing yet. The `earlier` lookups are stored and filled in before this one, which may use them."""
        self.settings, self.config, self.folder, self.earlier = settings, config, folder, earlier

    def steps(self) -> list["Lookup"]:
        """Further tables that `read` uses. They are found and stored before this one, and add nothing to rows."""
        return []

    @property
    @abstractmethod
    def name(self) -> str:
        """Of the file or folder that it is stored in."""

    @property
    def path(self) -> Path:
        return self.folder / self.name

    @property
    @abstractmethod
    def source(self) -> TableSource: ...

    @property
    @abstractmethod
    def summary(self) -> tuple[str, str]:
        """A heading and a line, which `init` prints."""

    @property
    @abstractmethod
    def stored_settings(self) -> object:
        """Those that decide what `store` writes. Two models that agree in them can share it."""

    @property
    def input_settings(self) -> object:
        """Any further ones that decide what an input of a given name holds."""
        return None

    @abstractmethod
    def read(self, source: TableSource, scratch: Path) -> Iterable[pl.DataFrame]:
        """The typed and checked entries in the source's files. `scratch` is an empty folder."""

    @abstractmethod
    def store(self, entries: Iterable[pl.DataFrame], scratch: Path) -> None:
        """Write `path`, from what `read` gives or, with `reads_examples`, from the examples' typed rows."""

    def store_after(self, previous: Self, entries: Rereadable, scratch: Path) -> None:
        """`store`, which may save work by what `previous` has stored from other entries. The files are the same."""
        self.store(entries(), scratch)

    def follow(self, previous: Self, source: TableSource, scratch: Path) -> bool:
        """In place of `read` and `store`: take over what an opened one has, with what the files have gained since.

        It must then give what a new one would, but needn't write `path`. False if it can't, and nothing has changed.
        """
        return False

    def digests_until(self, times: Sequence[float]) -> list[int]:
        """For `Examples.ignores_later_rows`: for each time, a digest of the entries that a row of it may read."""
        raise NotImplementedError

    def warm_up(self) -> None:
        """For a server: do now what its first request would wait for, and note what `follow` will need."""
        self.open()

    @abstractmethod
    def open(self) -> None:
        """Read or map all files now, so that `path` may be replaced while this is in use."""

    @abstractmethod
    def fill(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The same rows in the same order, with its inputs. They are canonical, and have its key."""

    def fill_and_count(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, Misses]:
        return self.fill(rows), Misses()

    def including(self, labelled: Rereadable) -> Self:
        """One that also knows these examples, so that each has the earlier ones in its past. Nothing is stored."""
        return self

    def remove_private(self) -> None:  # noqa: B027
        """Delete from `path` what the settings keep out of a model folder."""
