import subprocess
import sys

import polars as pl
import pytest

from tests import kit
from widedeep.inference.predictor import Predictor

# The weights go to the second device, as they would to a GPU.
SCRIPT = """
import sys
from pathlib import Path
import polars as pl
import tensorflow as tf
cpu, two = tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
tf.config.set_logical_device_configuration(cpu, two)
from widedeep.artifact.folder import ModelFolder
from widedeep.inference.predictor import Predictor
from widedeep.inference.saved_model import SavedModel
folder = ModelFolder(Path(sys.argv[1]))
with tf.device("CPU:1"):
    predictor = Predictor(folder, SavedModel(folder))
print(predictor.predict(pl.DataFrame({"age": [30.0], "city": ["Lima"], "plan": ["pro"]}))["probability"][0])
"""


def test_a_row_is_scored_where_tensorflow_sees_two_devices(tmp_path):
    model = kit.fit(tmp_path, kit.config(training__max_epochs=1))
    done = subprocess.run([sys.executable, "-c", SCRIPT, model.path], capture_output=True, check=True, timeout=120)
    row = pl.DataFrame({"age": [30.0], "city": ["Lima"], "plan": ["pro"]})
    assert float(done.stdout) == pytest.approx(Predictor(model).predict(row)["probability"][0])
