"""Ending a worker whose peers are gone. TensorFlow would wait for them in native code, which no exception can leave."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from widedeep.config.cluster import Cluster
from widedeep.support.errors import InputError
from widedeep.support.terminal import say

_JOIN_SECONDS = "WIDEDEEP_JOIN_SECONDS"
_SILENT_SECONDS = 10


def _answers(address: str) -> bool:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=2).close()
    except OSError:
        return False
    return True


@contextmanager
def watching(cluster: Cluster) -> Iterator[None]:
    given = os.environ.get(_JOIN_SECONDS, "120")
    if not given.isdecimal():
        raise InputError(f"{_JOIN_SECONDS} must be a whole number of seconds, not {given!r}.")
    stopped, started, last_heard = threading.Event(), time.monotonic(), dict[str, float]()

    def give_up(message: str, status: int) -> None:
        say(f"Error: {message}")
        os._exit(status)

    def watch() -> None:
        while not stopped.wait(1):
            for position, address in enumerate(cluster.addresses):
                if position == cluster.position or _answers(address):
                    last_heard[address] = time.monotonic()
                elif address in last_heard and time.monotonic() - last_heard[address] > _SILENT_SECONDS:
                    give_up(
                        f"The worker at {address} is gone. Start all of them again to resume from the checkpoint.", 1
                    )
                elif address not in last_heard and time.monotonic() - started > int(given):
                    give_up(
                        f"No worker answered at {address} in {given} s. Check TF_CONFIG, or raise {_JOIN_SECONDS}.", 2
                    )

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        stopped.set()
