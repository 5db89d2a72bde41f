"""The model that answers, and replacing it when its alias moves or its tables' files change."""

import gc
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

from widedeep.core.config.project import Project
from widedeep.core.credentials import redacted
from widedeep.core.errors import WideDeepError
from widedeep.core.terminal import say, warn
from widedeep.data.lookups.growth import REST_SECONDS
from widedeep.data.lookups.table_finder import Stamps
from widedeep.serving.folder import ModelFolder
from widedeep.serving.inputs import blank_row
from widedeep.serving.predictor import Predictor
from widedeep.tracking.errors import outage_behind
from widedeep.tracking.model_uris import Pin, locate_model, names_alias, pin, prepare_to_poll
from widedeep.tracking.store import Store
from widedeep.workflows.serve.whole_files import WholeFiles

POLL_SECONDS = 1.0
_RETRY_SECONDS = 30.0  # for a version that didn't load
_LONGEST_WAIT = REST_SECONDS  # for files that never stop changing, or look half written


@dataclass(frozen=True)
class Served:
    predictor: Predictor
    pin: Pin | None  # of a registered version
    stamps: Stamps  # of its tables' files, from before they were last read
    whole: WholeFiles  # the same of the last time that this succeeded

    @property
    def identity(self) -> dict[str, str | None]:
        name, version = self.pin[:2] if self.pin else (self.predictor.config.name, None)
        return {"name": name, "version": version, "digest": self.predictor.folder.digest}

    @property
    def version(self) -> str:
        """Its number or, for a model that has none, its digest."""
        return self.pin.version if self.pin else self.predictor.folder.digest

    def __str__(self) -> str:
        return f"{self.pin.name} version {self.pin.version}" if self.pin else str(self.predictor.folder.path)


class Follower:
    """A request reads `served` once and keeps it to its end, so it needs no lock."""

    def __init__(self, model: str, project: Project, doing: str = "serving", tables: Sequence[str] = ()) -> None:
        """`doing` is what messages say that the model is used for. `tables` are as for `locate_model`."""
        self._doing, self._tables = doing, tables
        if names_alias(model):
            prepare_to_poll()
        self.model, self._project, self._store = model, project, Store.of(project)
        self.served = self._load(pin(model, self._store))
        self._problem: str | None = None
        self._tables_problem: str | None = None
        self._doubt: str | None = None
        self._failed: dict[Pin, float] = {}
        self._swapping = threading.Lock()
        self._seen, self._current_at = self.served.stamps, time.monotonic()

    @property
    def problem(self) -> str | None:
        """Why `served` may be out of date."""
        return self._problem or self._doubt or self._tables_problem

    def check(self) -> None:
        """Swap if the alias has moved. Whatever goes wrong, the present model stays."""
        wanted = None
        try:
            wanted = pin(self.model, self._store)
            if wanted and wanted != self.served.pin:
                if time.monotonic() < self._failed.get(wanted, 0.0):
                    return
                loaded = self._load(wanted)
                with self._swapping:
                    self.served, self._tables_problem = loaded, None
                say(f"Now {self._doing} {self.served}.")
                gc.collect()  # TensorFlow's objects refer to each other, so the old weights wouldn't go by themselves
            elif self._problem:
                say(f"{self.model} is {self.served} again.")
            self._problem, self._failed = None, {}
        except Exception as error:
            self._failed = {wanted: time.monotonic() + _RETRY_SECONDS} if wanted else {}
            what = f"Version {wanted.version} didn't load" if wanted else f"Can't look up {self.model}"
            problem = f"{what}: {cause_of(error)}"
            if problem != self._problem:
                warn(f"{problem} Still {self._doing} {self.served}.")
            self._problem = problem

    def check_tables(self) -> None:
        """Take in the tables' changes once their files have come to rest. If that fails, the old ones stay."""
        served = self.served
        stamps, before = _stamps(served.predictor.folder), self._seen
        self._seen = stamps
        # A file that is gone is usually about to be replaced, and the splits' tables that would stand in are older.
        if stamps == served.stamps or served.stamps.keys() - stamps.keys():
            self._current_at, self._doubt = time.monotonic(), None
            return
        is_early = time.monotonic() < self._current_at + _LONGEST_WAIT
        if is_early and stamps != before:
            return
        if is_early and (doubt := served.whole.doubt(stamps)):
            self._doubt = f"{doubt}, and may be half written. It is read after a minute."
            return
        whole, is_final = served.whole, not served.whole.cut_off(stamps)
        if not is_final:  # its last line may be left for later, so the files must be looked at again
            stamps = served.stamps
        try:
            predictor, problem = served.predictor.with_fresh_tables(), None
            whole = WholeFiles(stamps) if is_final else whole
            say(f"Now {self._doing} {served} with its changed tables.")
        except Exception as error:
            predictor, problem = served.predictor, f"The changed tables didn't load: {cause_of(error)}"
            warn(f"{problem} Still {self._doing} the earlier ones.")
        with self._swapping:
            if self.served is served:
                self.served, self._tables_problem = Served(predictor, served.pin, stamps, whole), problem
        self._current_at, self._doubt = time.monotonic(), None

    @contextmanager
    def following(self) -> Iterator[None]:
        """Check in the background while the block runs. Its end waits only briefly, as a store may never answer."""
        with ExitStack() as stack:  # in two threads, so that a large table never holds up a rollback
            if names_alias(self.model):
                stack.enter_context(repeating(self.check, POLL_SECONDS, patience=5))
            stack.enter_context(repeating(self.check_tables, POLL_SECONDS, patience=5))
            yield

    def _load(self, wanted: Pin | None) -> Served:
        folder = locate_model(wanted.uri if wanted else self.model, self._project, self._tables)
        predictor, stamps = Predictor(folder), _stamps(folder)
        predictor.tables.warm_up()
        # The first call is slow, and no request should pay for it.
        row = predictor.complete(blank_row(predictor.request_types))
        if not np.isfinite(predictor.logits(row)).all():
            raise WideDeepError(f"The model in {folder.path} gives no finite prediction for a row of missing values.")
        return Served(predictor, wanted, stamps, WholeFiles(stamps))


def _stamps(folder: ModelFolder) -> Stamps:
    return folder.table_finder.stamps(folder.config.data, folder.path)


def cause_of(error: Exception) -> str:
    """Without a store's password, which /model would show, or objects' addresses, which make each failure look new."""
    outage = outage_behind(error)
    text = re.sub(r" at 0x[0-9a-f]+", "", outage or redacted(str(error)).strip().partition("\n")[0])
    return text if outage or isinstance(error, WideDeepError) else f"{type(error).__name__}: {text[:300].rstrip('.')}."


@contextmanager
def repeating(action: Callable[[], None], seconds: float, patience: float | None = None) -> Iterator[None]:
    """Call `action` every so many seconds in a thread. The block's end waits up to `patience` for a call under way."""
    stop = threading.Event()

    def repeat() -> None:
        while not stop.wait(seconds):
            action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(patience)
