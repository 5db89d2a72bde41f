"""Typing a page's commands into Bash, one after the other, as its reader would."""

import io
import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, redirect_stderr, redirect_stdout, suppress
from pathlib import Path

from tests import kit
from tests.services.processes import Program, free_ports, is_listening

SERVER = re.compile(r"\b(widedeep (serve|ui)|mlflow models serve)\b")


class Reader(ExitStack):
    """The working folder and exported variables carry over from one command to the next.

    Bash, DVC and all other programs are real. So is `widedeep`, but it runs in this process, also as DVC's stage.
    A server is a process of its own, as if in a second terminal, and gets a free port in place of 8000.
    """

    def __init__(self, commands, folder):
        super().__init__()
        self.waiting, self.folder = list(commands), folder
        self.examples = {}  # a page's example of such as a run's id, and the real one
        self.port = self.server = None
        self._scratch = Path(self.enter_context(tempfile.TemporaryDirectory()))  # a socket's path must be short
        self._listener = self.enter_context(socket.create_server(str(self._scratch / "relay"), family=socket.AF_UNIX))
        self._listener.settimeout(0.02)
        self.callback(self.stop_server)

        self.program = self._scratch / "widedeep"
        relay = shlex.join([sys.executable, "-I", "-S", str(Path(__file__).with_name("relay.py"))])
        self.program.write_text(f'#!/bin/sh\nexec {relay} "$@"\n')
        self.program.chmod(0o755)
        (self._scratch / "gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
        self.variables = os.environ | {
            "PATH": f"{self._scratch}{os.pathsep}{os.environ['PATH']}",
            "DOCS_RELAY": self._listener.getsockname(),
            "GIT_CONFIG_GLOBAL": str(self._scratch / "gitconfig"),
            "no_proxy": "localhost,127.0.0.1",
        }

    def through(self, words):
        """Run the next commands, up to the first that has these words. Returns what that one printed."""
        assert any(words in command for command in self.waiting), f"No further command has {words!r}."
        while True:
            printed = self.type(command := self.waiting.pop(0))
            if words in command:
                return printed

    def finish(self):
        while self.waiting:
            self.type(self.waiting.pop(0))

    def type(self, command):
        """Run a command that has to succeed. Returns its standard output and error."""
        for example, real in self.examples.items():
            command = command.replace(example, real)
        if SERVER.search(command):
            return self._serve(command)
        state, log = self._scratch / "variables", self._scratch / "log"
        script = f"trap 'env -0 > {state}' EXIT\n" + command.replace("localhost:8000", f"127.0.0.1:{self.port}")
        statuses = []
        with Program(["bash", "-euc", script], log, self.variables, cwd=self.folder, stdin=subprocess.DEVNULL) as bash:
            while bash.process.poll() is None:
                with suppress(TimeoutError):
                    statuses.append(self._answer(self._listener.accept()[0]))
        print(f"$ {command}\n{bash.output}")
        # A pipe hides the status of all but its last program. Only an `if` expects a failure.
        assert bash.process.returncode == 0 and (command.startswith("if ") or not any(statuses)), command
        self.variables = dict(item.split("=", 1) for item in state.read_text().split("\0") if item)
        self.folder = Path(self.variables["PWD"])
        return bash.output

    def json(self, command):
        return json.loads(self.type(f"{command} 2>/dev/null"))

    def _answer(self, connection):
        with connection, connection.makefile() as request:
            arguments, folder, variables = json.loads(request.readline())
            out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
            own = dict(os.environ)
            os.environ.update(variables)
            try:
                with redirect_stdout(out), redirect_stderr(err):
                    status = kit.cli(folder, *arguments)
            finally:
                os.environ.clear()
                os.environ.update(own)
            printed = [stream.buffer.getvalue().decode() for stream in (out, err)]
            connection.sendall(json.dumps([status, *printed]).encode() + b"\n")
        return status

    def _serve(self, command):
        self.stop_server()
        (self.port,) = free_ports(1)
        words = shlex.split(command, comments=True)
        variables = self.variables | {"PATH": os.environ["PATH"]}
        self.server = Program(
            ["env", *words, "--port", self.port], self._scratch / "server", variables, cwd=self.folder
        )
        self.server.wait_until(lambda: is_listening(self.port))
        return self.server.output

    def stop_server(self):
        """As Ctrl-C does, so a request log is complete afterwards."""
        if self.server:
            self.server.stop(signal.SIGTERM)
