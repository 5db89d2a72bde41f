"""Sweeps on a real Dask cluster, whose workers run in folders of their own and know nothing of the project."""

import re
import signal
import threading
import time

import psutil
import pytest
from distributed import Client
from optuna.trial import TrialState

from tests import kit
from tests.services.dask_cluster import dask_cluster
from tests.services.processes import HOST, Program
from tests.workflows.sweeps import helpers
from widedeep.tracking.runs import Run

pytestmark = pytest.mark.services
RATES = "model.wide_optimizer.learning_rate=choice(1.0,0.5,0.00001,0.00002)"
PRUNING = ["hydra.sweeper.pruner.n_startup_trials=2", "hydra.sweeper.pruner.n_warmup_steps=1"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with dask_cluster(tmp_path_factory.mktemp("dask"), workers=2) as started:
        yield started


@pytest.fixture
def root(tmp_path, empty_store):
    return helpers.make_project(tmp_path / "shop", empty_store)


def on(cluster):
    return ["hydra/launcher=dask", f"hydra.launcher.address={cluster.address}"]


def busy_workers(cluster):
    time.sleep(0.2)
    with Client(cluster.address, set_as_default=False) as client:
        return sum(map(bool, client.processing().values()))


def stop_once_busy(cluster, workers, program):
    deadline = time.monotonic() + 120
    while busy_workers(cluster) < workers and time.monotonic() < deadline:
        pass
    program.stop()


def record_of(root, name):
    store, (_, children) = helpers.store_of(root), helpers.family(root, name)
    return [
        {
            "run": (child.name, child.state, child.parameters, child.tags["widedeep.threads"]),
            "curve": [point.value for point in store.client.get_metric_history(child.id, "curve/auc")],
            "model": child.tags.get("widedeep.model_digest"),
            "weights": [item.path for item in store.client.list_artifacts(child.id, "weights")],
        }
        for child in children
    ]


def test_each_worker_gets_the_data_once(cluster, root, capsys):
    assert helpers.sweep(root, "hydra/sweeper=optuna", "seed=range(0,9)", *on(cluster), trials=5) == 0
    receivers = re.findall(r"Sent the encoded data to (\S+)", capsys.readouterr().err)
    assert len(receivers) == len(set(receivers)) == 2
    assert [trial.state for trial in helpers.trials_of(root)] == [TrialState.COMPLETE] * 5
    for worker in cluster.workers:
        sockets = psutil.Process(worker.process.pid).net_connections()
        assert {item.laddr.ip for item in sockets if item.status == "LISTEN"} == {HOST}


def test_pruning_and_logging_are_as_in_one_process(cluster, root):
    search = ["hydra/sweeper=optuna", "hydra/sweeper/sampler=grid", RATES, *PRUNING, "hydra.sweeper.n_jobs=1"]
    assert helpers.sweep(root, *search, trials=5, name="here") == 0
    assert helpers.sweep(root, *search, *on(cluster), trials=5, name="there") == 0
    there = record_of(root, "there")
    assert there == record_of(root, "here")
    assert {trial["run"][1] for trial in there} == {"finished", "pruned"}
    assert kit.cli(root, "register", "there") == 0


def test_a_grid_takes_the_projects_files_along_and_reports_a_failed_job(cluster, root, capsys):
    (root / "own.py").write_text(
        "from widedeep.model.model_fn import model_fn as usual\n\n"
        "def broken(*arguments, **options):\n    raise ArithmeticError('on purpose')\n"
    )
    assert kit.cli(root, "train", "-m", "++model.model_fn=own.py:usual,own.py:broken", *on(cluster)) == 1
    assert re.search("1 of 2 jobs failed.*on purpose", capsys.readouterr().err)


def test_ctrl_c_frees_the_workers_and_the_same_command_goes_on(cluster, root, monkeypatch):
    log_validation, pending = Run.log_validation, [True]

    def interrupt_once(run, validation):
        log_validation(run, validation)
        if pending and pending.pop():
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.5)

    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:  # as in a shell's background job
        signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(Run, "log_validation", interrupt_once)
    search = ["hydra/sweeper=optuna", "seed=range(0,9)", *on(cluster)]
    assert helpers.sweep(root, *search, trials=3) != 0
    states = [trial.state for trial in helpers.trials_of(root)]  # the two workers' trials may end at the same moment
    assert states.count(TrialState.COMPLETE) < 3 and TrialState.RUNNING not in states
    assert helpers.sweep(root, *search, trials=3) == 0
    assert [trial.state for trial in helpers.trials_of(root)].count(TrialState.COMPLETE) == 3


def test_a_killed_command_frees_its_worker(cluster, root, tmp_path):
    endless = ["training.max_epochs=1000000", "training.patience=null"]
    with Program(["widedeep", "train", "-m", *endless, *on(cluster)], tmp_path / "log", cwd=root) as command:
        command.wait_until(lambda: busy_workers(cluster))
    with Program(["widedeep", "train", "-m", *on(cluster)], tmp_path / "log", cwd=root) as command:
        assert "Sent the encoded data" not in command.finish()  # so it ran on the same worker


def test_a_killed_worker_costs_only_its_trial(cluster, root, capsys):
    threading.Thread(target=stop_once_busy, args=(cluster, 2, cluster.workers[0])).start()
    search = ["hydra/sweeper=optuna", "hydra/sweeper/pruner=none", "seed=range(0,9)", *on(cluster)]
    assert helpers.sweep(root, *search, "training.max_epochs=30", "training.patience=null", trials=4) == 0

    trials = helpers.trials_of(root)
    (lost,) = [trial for trial in trials if trial.state != TrialState.COMPLETE]
    assert len(trials) == 5
    assert [trial.params for trial in trials].count(lost.params) == 2
    assert sorted(child.state for child in helpers.family(root)[1]) == ["finished"] * 4 + ["killed"]
    assert f"Trial {lost.number} was interrupted, and is tried again" in capsys.readouterr().err


def test_the_loss_of_the_scheduler_stops_the_sweep(cluster, root, capsys):
    threading.Thread(target=stop_once_busy, args=(cluster, 1, cluster.scheduler)).start()
    endless = ["training.max_epochs=1000000", "training.patience=null"]
    assert helpers.sweep(root, "hydra/sweeper=optuna", "seed=range(0,9)", *endless, *on(cluster), trials=1) == 1
    assert "The Dask scheduler is gone" in capsys.readouterr().err
    assert {child.state for child in helpers.family(root)[1]} == {"killed"}


def test_a_cluster_without_workers_is_reported(root, tmp_path, capsys):
    with dask_cluster(tmp_path / "empty", workers=0) as empty:
        assert kit.cli(root, "train", "-m", "seed=0,1", *on(empty), "hydra.launcher.patience=0.5") == 1
    assert "has no worker" in capsys.readouterr().err
