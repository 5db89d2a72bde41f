"""The model that answers, and replacing it when its alias moves."""

import gc
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from widedeep.config.project import Project
from widedeep.inference.inputs import blank_row
from widedeep.inference.predictor import Predictor
from widedeep.support.credentials import redacted
from widedeep.support.errors import WideDeepError
from widedeep.support.terminal import say, warn
from widedeep.tracking.locating import locate_model
from widedeep.tracking.outages import OutageError
from widedeep.tracking.pinning import Pin, names_alias, pin, prepare_to_poll
from widedeep.tracking.store import Store

POLL_SECONDS = 1.0
_RETRY_SECONDS = 30.0  # for a version that didn't load


@dataclass(frozen=True)
class Served:
    scorer: Predictor
    pin: Pin | None  # of a registered version

    @property
    def identity(self) -> dict[str, str | None]:
        name, version = self.pin[:2] if self.pin else (self.scorer.config.name, None)
        return {"name": name, "version": version, "digest": self.scorer.folder.digest}

    @property
    def version(self) -> str:
        """Its number or, for a model that has none, its digest."""
        return self.pin.version if self.pin else self.scorer.folder.digest

    def __str__(self) -> str:
        return f"{self.pin.name} version {self.pin.version}" if self.pin else str(self.scorer.folder.path)


class Follower:
    """A request reads `served` once and keeps it to its end, so a swap is one assignment and needs no lock."""

    def __init__(self, model: str, project: Project, doing: str = "serving") -> None:
        """`doing` is what messages say that the model is used for."""
        self._doing = doing
        if names_alias(model):
            prepare_to_poll()
        self.model, self._project, self._store = model, project, Store.of(project)
        try:
            first = pin(model, self._store)
        except OutageError as error:
            raise OutageError(f"Can't look up {model}: {error}") from None
        except WideDeepError:
            raise
        except Exception as error:
            raise WideDeepError(f"Can't look up {model}: {cause_of(error)} Check that the store is up.") from None
        self.served = self._load(first)
        self.problem: str | None = None  # why `served` may be out of date
        self._failed: dict[Pin, float] = {}

    def check(self) -> None:
        """Swap if the alias has moved. Whatever goes wrong, the present model stays."""
        wanted = None
        try:
            wanted = pin(self.model, self._store)
            if wanted and wanted != self.served.pin:
                if time.monotonic() < self._failed.get(wanted, 0.0):
                    return
                self.served = self._load(wanted)
                say(f"Now {self._doing} {self.served}.")
                gc.collect()  # TensorFlow's objects refer to each other, so the old weights wouldn't go by themselves
            elif self.problem:
                say(f"{self.model} is {self.served} again.")
            self.problem, self._failed = None, {}
        except Exception as error:
            self._failed = {wanted: time.monotonic() + _RETRY_SECONDS} if wanted else {}
            what = f"Version {wanted.version} didn't load" if wanted else f"Can't look up {self.model}"
            problem = f"{what}: {cause_of(error)}"
            if problem != self.problem:
                warn(f"{problem} Still {self._doing} {self.served}.")
            self.problem = problem

    @contextmanager
    def following(self) -> Iterator[None]:
        """Check in the background while the block runs."""
        stop = threading.Event()

        def poll() -> None:
            while not stop.wait(POLL_SECONDS):
                self.check()

        thread = threading.Thread(target=poll, name="follower", daemon=True)
        if names_alias(self.model):
            thread.start()
        try:
            yield
        finally:
            stop.set()
            if thread.is_alive():
                thread.join(5)  # no longer, as a store may never answer

    def _load(self, wanted: Pin | None) -> Served:
        folder = locate_model(wanted.uri if wanted else self.model, self._project)
        scorer = Predictor(folder)
        # The first call is slow, and no request should pay for it.
        if not np.isfinite(
            scorer.outputs(scorer.complete(blank_row(scorer.request_types)), ["logits"])["logits"]
        ).all():
            raise WideDeepError(f"The model in {folder.path} gives no finite prediction for a row of missing values.")
        return Served(scorer, wanted)


def cause_of(error: Exception) -> str:
    """Without a store's password, which /model would show, or objects' addresses, which make each failure look new."""
    text = re.sub(r" at 0x[0-9a-f]+", "", redacted(str(error)).strip().partition("\n")[0])
    return text if isinstance(error, WideDeepError) else f"{type(error).__name__}: {text[:300].rstrip('.')}."
