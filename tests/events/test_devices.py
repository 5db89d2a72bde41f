"""Every way to score, where TensorFlow sees two devices. A recommender has them all."""

import json
import shutil
import subprocess
import sys

import polars as pl
from polars.testing import assert_frame_equal

from tests import kit

COMMANDS = {
    "predict": "predict model rows.csv",
    "explain": "explain model rows.csv",
    "recommend": "recommend model --users users.csv",
}
# The weights go to the second device, as they would to a GPU. A graph that spans devices can hang.
SCRIPT = f"""
from tests import conftest, kit
import polars as pl
import tensorflow as tf
cpu, two = tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
tf.config.set_logical_device_configuration(cpu, two)
import mlflow.pyfunc, os, sys, widedeep
from tests.server.serving import client_of
from widedeep.config.project import Project
from widedeep.server.following import Follower
from widedeep.tracking.store import Store

os.chdir(sys.argv[1])
rows, users = pl.read_csv("rows.csv"), pl.read_csv("users.csv").to_series().to_list()
with tf.device("CPU:1"):
    for command in ("stage evaluate", "stage register", "promote", "monitor model rows.csv", "export model -o m.onnx"):
        assert kit.cli(".", *command.split()) == 0, command
    for name, command in {COMMANDS}.items():
        assert kit.cli(".", *command.split(), "-o", name + ".parquet") == 0, command
    model = widedeep.load("model")
    assert "CPU:1" in model._scorer._runtime._signature.variables[0].device
    model.predict(rows).write_parquet("python.parquet")
    mlflow.set_tracking_uri(Store.of(Project.find()).uri)
    mlflow.pyfunc.load_model("models:/shop@champion").predict(rows.to_pandas()).to_parquet("mlflow.parquet")
    follower = Follower("model", Project.find())
with client_of(follower) as client:
    answer = client.post("/invocations", json={{"dataframe_records": rows.to_dicts()}}).json()
    pl.DataFrame(answer["predictions"]).write_parquet("server.parquet")
    client.post("/recommend", json={{"users": users}}).raise_for_status()
"""


def test_tensorflow_on_two_devices_scores_as_onnx_runtime_does(shop, tmp_path, empty_store):
    root = shutil.copytree(shop, tmp_path / "shop", ignore=shutil.ignore_patterns("mlruns"))
    shutil.copy(empty_store, root / "mlflow.db")
    rows = pl.read_csv(shop.parent / "events.csv").tail(5)
    rows.write_csv(root / "rows.csv")
    rows.select("user").unique(maintain_order=True).write_csv(root / "users.csv")
    for name, command in COMMANDS.items():
        assert kit.cli(root, *command.split(), "-o", tmp_path / f"{name}.parquet") == 0

    manifest = json.loads((root / "model/manifest.json").read_text())
    del manifest["files"]["model.onnx"]  # as of a model_fn that doesn't convert
    (root / "model/manifest.json").write_text(json.dumps(manifest))
    (root / "model/model.onnx").unlink()
    subprocess.run([sys.executable, "-c", SCRIPT, root], cwd=kit.REPOSITORY, check=True, timeout=300)

    for name in COMMANDS:
        found, expected = (pl.read_parquet(folder / f"{name}.parquet") for folder in (root, tmp_path))
        assert_frame_equal(found, expected, abs_tol=1e-4)
    scores = pl.read_parquet(tmp_path / "predict.parquet").select("score")
    for way in ("python", "mlflow", "server"):
        assert_frame_equal(pl.read_parquet(root / f"{way}.parquet"), scores, abs_tol=1e-4, check_dtypes=False)
