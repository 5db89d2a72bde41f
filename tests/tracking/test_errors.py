"""Wrong addresses and credentials, against small servers on loopback. tests/services has the real ones."""

import base64
import json
import socket
import sys
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import widedeep
from tests import kit
from widedeep.core.config.project import Project
from widedeep.core.errors import WideDeepError
from widedeep.serving.folder import ModelFolder
from widedeep.tracking.errors import outage_behind
from widedeep.tracking.runs import Run
from widedeep.tracking.store import Store

COMMANDS = [
    "train",
    "train -m seed=0,1",
    "train -m hydra/sweeper=optuna seed=0,1",
    "runs",
    "ui --no-browser",
    "adopt abcd",
    "register abcd",
    "promote",
    "rollback",
    "history",
    "predict models:/shop@champion data/raw/shop.csv",
    "serve models:/shop@champion --port 0",
]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return kit.make_project(tmp_path_factory.mktemp("outages") / "shop")


@pytest.fixture(autouse=True)
def no_proxy_or_retries(monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def closed():
    """An address that is ours, and refuses connections."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound.getsockname()[1]}"


@pytest.fixture
def server():
    """Gives its `answer` to the user me with the password right, and 401 to others."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            is_known = self.headers["Authorization"] == f"Basic {base64.b64encode(b'me:right').decode()}"
            status, body = self.server.answer if is_known else (401, b"Who?")
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as started:
        started.answer, started.address = (200, b"{}"), f"127.0.0.1:{started.server_port}"
        threading.Thread(target=started.serve_forever, args=(0.01,), daemon=True).start()
        yield started
        started.shutdown()


def refusal(root, capsys, command):
    status, said = kit.cli(root, *command.split()), capsys.readouterr().err
    assert "hunter2" not in said
    assert not [path for path in root.glob("outputs/**/*.yaml") if "hunter2" in path.read_text()]
    return status, said.splitlines()[-1]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_reports_a_server_that_is_down(root, closed, command, capsys, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@{closed}")
    status, said = refusal(root, capsys, command)
    assert status == (3 if command == "promote" else 1)
    assert "Connection refused" in said and closed.partition(":")[2] in said


@pytest.mark.parametrize("uri", ["models:/shop@champion", "models:/shop/1", "models:/m-1a2b", "runs:/abcd/model"])
def test_load_reports_a_server_that_is_down(closed, uri, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@{closed}")
    with pytest.raises(WideDeepError, match=f"Can't load {uri}: .* failed: Connection refused. Check its") as raised:
        widedeep.load(uri)
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


def test_a_server_that_never_answers_is_given_up(root, capsys, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
    with socket.create_server(("127.0.0.1", 0)) as mute:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{mute.getsockname()[1]}")
        assert "timed out" in refusal(root, capsys, "runs")[1]


def test_credentials_come_from_the_uri_or_the_environment(root, server, capsys, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@{server.address}")
    said = refusal(root, capsys, "runs")[1]
    assert "401" in said and "credentials" in said
    assert Store(f"http://me:right@{server.address}", root).client.search_experiments() == []
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "me")
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", "right")
    assert Store(f"http://{server.address}", root).client.search_experiments() == []


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ((404, b""), "404"),
        ((200, b"<html>"), "not in a valid JSON format"),
        ((502, b""), "502"),
        ((500, b'{"error_code": "INTERNAL_ERROR"}'), "INTERNAL_ERROR"),
        ((403, b"Invalid Host header"), "Invalid Host header"),
    ],
)
def test_what_answers_must_be_a_working_mlflow(root, server, answer, words, capsys, monkeypatch):
    server.answer = answer
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:right@{server.address}")
    status, said = refusal(root, capsys, "runs")
    assert (status, words in said) == (1, True), said


def test_training_outlives_the_store_and_register_completes_the_run(project, closed, capsys, monkeypatch):
    store, log_validation = Store.of(Project.at(project)), Run.log_validation

    def lose_the_store(run, validation):
        log_validation(run, validation)
        vars(run.store)["client"] = Store(f"http://{closed}", project).client

    with monkeypatch.context() as patch:
        patch.setattr(Run, "log_validation", lose_the_store)
        assert kit.cli(project, "train") == 0
    said, (folder,) = capsys.readouterr().err, project.glob("outputs/*/*/model")
    assert said.count("Training goes on") == 1 and f"widedeep register {folder}" in said

    assert kit.cli(project, "register", folder) == 0
    run = store.client.get_run(ModelFolder(folder).record.run_id)
    curve = store.client.get_metric_history(run.info.run_id, "curve/epoch")
    assert (run.info.status, sorted(point.value for point in curve)) == ("FINISHED", [1, 2, 3, 4])
    assert (
        run.data.metrics["test/auc"] == json.loads((folder.parent / "reports/metrics.json").read_text())["test"]["auc"]
    )


@pytest.mark.parametrize(
    ("uri", "words"),
    [
        ("{closed}", "is no URI"),
        ("http://", "no valid address"),
        ("http://me:hunter2/x@{closed}", "no valid address"),
        ("unknown://me:hunter2@{closed}", "MLflow can't open"),
        ("postgresql://me:hunter2@{closed}/db", "can't be opened: Connection refused"),
        ("postgresql://me:x@hunter2@{closed}/db", "write postgresql://USER@HOST"),
    ],
)
def test_a_wrong_tracking_uri_gets_a_short_message(root, closed, uri, words, capsys, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri.format(closed=closed))
    assert kit.cli(root, "runs") == 2
    said = capsys.readouterr().err
    assert words in said and "hunter2" not in said


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("-m sweep=default hydra.sweeper.storage=postgresql://me:hunter2@{closed}/db", "Connection refused"),
        ("sweep=default hydra.sweeper.storage=postgresql://me:hunter2@{closed}/db", "needs -m"),
        ("-m sweep=default hydra.sweeper.storage=${{oc.env:STUDIES}}", "Connection refused"),
        ("training.warm_start=https://me:hunter2@{closed}/model", "training.warm_start holds a credential"),
        ("training.warm_start=${{oc.env:STUDIES}}", "training.warm_start holds a credential"),
        ("name=${{oc.env:PGPASSWORD}}", "name holds a credential"),
        ("-m seed=0,1 hydra/launcher=dask", "needs a scheduler"),
        ("-m seed=0,1 hydra/launcher=dask hydra.launcher.address=tcp://{closed}", "no Dask scheduler answers"),
        ("-m seed=0,1 hydra/launcher=dask hydra.launcher.address=pigeon://{closed}", "no Dask scheduler answers"),
        ("hydra/launcher=dask", "needs -m"),
    ],
)
def test_a_bad_override_is_refused_without_its_password(root, closed, overrides, words, capsys, monkeypatch):
    monkeypatch.setattr("widedeep.workflows.sweeps.dask_launcher._SECONDS_TO_CONNECT", 0.3)
    monkeypatch.setenv("STUDIES", f"postgresql://me:hunter2@{closed}/db")
    monkeypatch.setenv("PGPASSWORD", "hunter2")
    status, said = refusal(root, capsys, f"train {overrides.format(closed=closed)}")
    assert (status, words in said) == (2, True), said


def test_a_secret_in_conf_does_not_reach_params(tmp_path, capsys, monkeypatch):
    root = kit.make_project(tmp_path / "shop")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    kit.replace_in(root / "conf/config.yaml", "name: shop", "name: shop-${oc.env:AWS_SECRET_ACCESS_KEY}")
    assert refusal(root, capsys, "stage compose")[0] == 2
    assert "hunter2" not in (root / "params.yaml").read_text()


@pytest.mark.parametrize(
    ("module", "override", "extra"),
    [("distributed", "hydra/launcher=dask", "dask"), ("psycopg", "hydra.sweeper.storage=postgresql://{}/db", "team")],
)
def test_a_missing_extra_names_the_install_command(root, closed, module, override, extra, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, "widedeep.workflows.sweeps.dask_launcher", raising=False)
    status, said = refusal(root, capsys, f"train -m hydra/sweeper=optuna seed=0,1 {override.format(closed)}")
    assert (status, said.endswith(f"pip install '.[{extra}]'")) == (2, True)


def test_an_outage_is_told_from_other_errors(server, closed):
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException

    def outage_at(address):
        with pytest.raises(MlflowException) as raised:
            MlflowClient(f"http://me:right@{address}").get_run("abcd")
        return outage_behind(raised.value)

    assert outage_at(closed).endswith("failed: Connection refused.")
    server.answer = 503, b"Later"
    assert outage_at(server.address)
    server.answer = 404, b'{"error_code": "RESOURCE_DOES_NOT_EXIST", "message": "No such run"}'
    assert not outage_at(server.address)
    assert not outage_behind(ConnectionError("of a user's own code"))
