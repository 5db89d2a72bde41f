"""A lock on a registered model's champion, which holds across the machines that share a store.

MLflow has no compare-and-set, but only one client can create a registered model of a given name. So the lock is such
a model, which exists for the moment that a change takes. One that a killed process left is removed by whoever has
watched it for a whole lease, which needs no agreement between clocks. A request that stalls for over half a lease
on its way to the server can still overwrite a later change.
"""

import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from widedeep.core.digests import digest_of
from widedeep.core.errors import WideDeepError
from widedeep.core.terminal import say
from widedeep.tracking import registry
from widedeep.tracking.store import Store

LEASE_SECONDS = 30.0
HOLD_SECONDS = LEASE_SECONDS / 2  # the rest is left for the last write to arrive
_POLL_SECONDS = 0.2
_HOLDER = "widedeep.holder"


@contextmanager
def champion_lock(store: Store, name: str) -> Iterator[Callable[[], None]]:
    """Yields a function to call before each write, which raises if the lock may have passed to someone else."""
    with store.lock("champion"):
        if store.database:  # the file lock is enough, and a killed process releases it at once
            yield lambda: None
        else:
            with _leased(store, digest_of(name)) as confirm:
                yield confirm


@contextmanager
def _leased(store: Store, subject: str) -> Iterator[Callable[[], None]]:
    lock, token = registry.LOCK_PREFIX + subject, uuid.uuid4().hex
    since = _acquire(store, lock, token)

    def confirm() -> None:
        if _holder(store, lock) != token or time.monotonic() - since > HOLD_SECONDS:
            raise WideDeepError("The store answered too slowly to hold its lock. See widedeep history, and try again.")

    try:
        yield confirm
    finally:
        with suppress(Exception):  # if the store is down the lease runs out, and the block's own outcome matters more
            _remove(store, lock, token)


def _acquire(store: Store, lock: str, token: str) -> float:
    """Returns a time at which the lock wasn't held yet, from which its lease is counted."""
    watched, watched_since, has_told = None, 0.0, False
    while True:
        asked = time.monotonic()
        if registry.create_model(store, lock, {_HOLDER: token}):
            return asked
        holder = _holder(store, lock)
        if holder == token:  # the request was repeated after its answer got lost
            return asked
        if holder is None or holder != watched:
            watched, watched_since = holder, time.monotonic()
        elif time.monotonic() - watched_since > LEASE_SECONDS:
            # Under a lock of its own, or a second waiter could remove the lock that the first has just taken.
            with _leased(store, digest_of(lock, holder)):
                _remove(store, lock, holder)
        elif time.monotonic() - watched_since > 2 and not has_told:
            say(f"Waiting for another change of the champion, for {LEASE_SECONDS:g} s at most.")
            has_told = True
        time.sleep(_POLL_SECONDS)


def _holder(store: Store, lock: str) -> str | None:
    model = registry.registered_model(store, lock)
    return model.tags.get(_HOLDER, "") if model else None


def _remove(store: Store, lock: str, holder: str) -> None:
    if _holder(store, lock) == holder:
        store.client.delete_registered_model(lock)
