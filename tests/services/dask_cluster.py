"""A Dask scheduler and single-threaded workers, started as docs/scaling.md says. All their ports are on loopback."""

import sys
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

from tests.services.processes import HOST, Program, free_ports, is_listening


@contextmanager
def dask_cluster(folder, workers):
    (port,) = free_ports(1)
    address = f"tcp://{HOST}:{port}"
    on_loopback = ["--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0"]
    with ExitStack() as stack:

        def start(name, program, *arguments):
            command = [sys.executable, "-m", "dask", program, *arguments, *on_loopback]
            return stack.enter_context(Program(command, folder / name / "log", cwd=folder / name))

        scheduler = start("scheduler", "scheduler", "--port", port)
        scheduler.wait_until(lambda: is_listening(port))
        options = [address, "--nthreads", 1, "--memory-limit", 0, "--no-nanny", "--local-directory", "."]
        started = [start(f"worker-{number}", "worker", *options) for number in range(workers)]
        for worker in started:
            worker.wait_until(lambda worker=worker: "Registered to" in worker.output)
        yield SimpleNamespace(address=address, scheduler=scheduler, workers=started)
