"""Starting a program on loopback, waiting for it, and ending it with all that it started."""

import os
import signal
import socket
import subprocess
import time
from contextlib import suppress

HOST = "127.0.0.1"


def free_ports(count):
    sockets = [socket.create_server((HOST, 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in sockets]
    for listener in sockets:
        listener.close()
    return ports


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


class Program:
    def __init__(self, command, log, env=None, **options):
        self._command, self._log, self._options = [str(part) for part in command], log, options
        self._env = os.environ | (env or {})
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_text("")
        self.start()

    def start(self):
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                self._command, stdout=log, stderr=log, env=self._env, start_new_session=True, **self._options
            )

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    def wait_until(self, condition, seconds=180):
        deadline = time.monotonic() + seconds
        while not condition():
            assert self.process.poll() is None, f"{self._command[0]} has ended:\n{self.output[-3000:]}"
            assert time.monotonic() < deadline, f"{self._command[0]} took too long:\n{self.output[-3000:]}"
            time.sleep(0.05)

    def finish(self, seconds=300):
        """Returns the output of a program that has to succeed."""
        assert self.process.wait(seconds) == 0, self.output[-3000:]
        return self.output

    def stop(self, first=signal.SIGKILL):
        if self.process.returncode is None:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                self.process.send_signal(first)
                self.process.wait(10)
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
