"""MLflow's web UI on a project's store."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from urllib.parse import urlsplit

from widedeep.core.errors import InputError, WideDeepError
from widedeep.core.tasks import higher_is_better
from widedeep.tracking.store import Store

_HOST = "127.0.0.1"
_SECONDS_TO_START = 120
_SECONDS_TO_STOP = 10
QUIET_SERVER = {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # a pool of processes for MLflow's LLM features
    "MLFLOW_MODEL_CATALOG_URI": "",  # a list of LLM providers, which it would download
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
}
# If the server finds docker, it asks the engine at start-up for its assistant's containers. It needs no program.
WITHOUT_PROGRAMS = {"PATH": "", "GIT_PYTHON_REFRESH": "quiet"}
_ORIGINS = "MLFLOW_SERVER_CORS_ALLOWED_ORIGINS"
_VIEW = "widedeep"
_FIRST_COLUMNS = {"attributes.`Run Name`": 320, "runDateAndNestInfo": 150, "duration": 90}  # widths in pixels


def save_view(store: Store, experiment: str, metric: str, parameters: Sequence[str]) -> None:
    """Save a view of the runs table that is sorted by `metric` and shows `parameters`, as the default shows neither."""
    if not (found := store.client.get_experiment_by_name(experiment)) or found.lifecycle_stage != "active":
        return
    score = f"metrics.`validation/{metric}`"
    columns = [score, "metrics.`epochs`", *(f"params.`{key}`" for key in parameters)]
    state = {"orderByKey": score, "orderByAsc": not higher_is_better(metric), "selectedColumns": columns}
    widths = _FIRST_COLUMNS | {column: max(100, 7 * len(column.split("`")[1]) + 45) for column in columns}
    state |= {"columnOrder": list(widths), "columnWidths": widths}  # by default, names and headers are cut short
    view = {"name": f"Best by {metric}", "createdAt": int(time.time() * 1000), "state": json.dumps(state)}
    store.client.set_experiment_tag(found.experiment_id, f"mlflow.sharedViewState.{_VIEW}", json.dumps(view))


def runs_page(store: Store, experiment: str, address: str | None = None) -> str:
    """The address of an experiment's runs. By default on the store's own server, and without its credentials."""
    if address is None:
        parts = urlsplit(store.uri)
        address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
    found = store.client.get_experiment_by_name(experiment)
    page = f"{address}/#/experiments{f'/{found.experiment_id}/runs' if found else ''}?workflowType=machine_learning"
    return page + f"&viewStateShareKey={_VIEW}" * bool(found and f"mlflow.sharedViewState.{_VIEW}" in found.tags)


@contextmanager
def ui_server(store: Store, port: int, hosts: Sequence[str] = ()) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """Serve the UI on loopback, and to a proxy under the names `hosts`. Yields its address and the server's process."""
    _refuse_taken(port)
    assert store.client  # a new store is made here, under the lock, and not by the server
    command = [sys.executable, "-m", "mlflow", "server", "--host", _HOST, "--port", str(port), "--workers", "1"]
    environment = QUIET_SERVER | dict(os.environ) | WITHOUT_PROGRAMS | (_allowing(hosts) if hosts else {})
    environment["MLFLOW_BACKEND_STORE_URI"] = store.uri  # an argument would show in ps
    with tempfile.TemporaryFile() as log:
        server = subprocess.Popen(command, cwd=store.home, env=environment, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + _SECONDS_TO_START
            while not _is_listening(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    output = log.read().decode(errors="replace").replace(store.uri, "(the store)")
                    raise WideDeepError(f"MLflow's server didn't start. It said:\n{output[-1500:]}")
                time.sleep(0.2)
            yield f"http://{_HOST}:{port}", server
        finally:
            server.send_signal(signal.SIGTERM)
            try:
                server.wait(_SECONDS_TO_STOP)
            except subprocess.TimeoutExpired:
                server.kill()


def _allowing(hosts: Sequence[str]) -> dict[str, str]:
    """MLflow checks a request's Host, and apart from that the Origin of the POSTs by which its page lists runs."""
    on_any_port = ("", ":*")
    allowed = [host + port for host in (*hosts, _HOST, "localhost") for port in on_any_port]
    # A wildcard among the origins would let other sites' pages change the store.
    named = [host for host in hosts if "*" not in host.removesuffix(":*")]
    origins = [f"{scheme}://{host}{port}" for host in named for scheme in ("http", "https") for port in on_any_port]
    origins += filter(None, [os.environ.get(_ORIGINS)])
    return {"MLFLOW_SERVER_ALLOWED_HOSTS": ",".join(allowed), _ORIGINS: ",".join(origins)}


def _refuse_taken(port: int) -> None:
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise InputError(f"Port {port} can't be used: {reason}.", fix="Choose another with --port") from None


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0
