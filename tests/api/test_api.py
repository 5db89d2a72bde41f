import copy
import gc
import pickle
import shutil
import subprocess
import sys
from contextlib import chdir

import numpy as np
import polars as pl
import pytest
import tensorflow as tf
from sklearn.metrics import roc_auc_score

import widedeep
from tests import kit
from widedeep.data.values.labels import typed_classes
from widedeep.serving.folder import ModelFolder

TRAIN, NEW = kit.examples().drop("tier", "spend"), kit.examples(500, seed=1)
BRIEF = {"training.max_epochs": 6, "training.threads": 1}


@pytest.fixture(scope="module")
def model():
    return widedeep.fit(TRAIN.to_pandas(), "bought", settings=BRIEF)


def batches(frame, rows=100):
    for piece in frame.iter_slices(rows):
        yield {name: piece[name].to_numpy() for name in piece.columns if name != "bought"}, piece["bought"].to_numpy()


def test_importing_is_light():
    program = "import sys, widedeep; print([name for name in ('polars', 'numpy', 'pydantic') if name in sys.modules])"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout == "[]\n"


def test_evaluation_agrees_with_the_predictions(model):
    expected = roc_auc_score(NEW["bought"] == "yes", model.predict(NEW)["probability"])
    assert expected > 0.8
    assert model.classes == ["no", "yes"]
    assert model.metrics["auc"] > 0.8
    for data in (NEW, NEW.to_pandas(), (NEW.drop("bought"), NEW["bought"]), lambda: batches(NEW), list(batches(NEW))):
        assert model.evaluate(data)["auc"] == pytest.approx(expected, abs=1e-6)


def test_predictions_come_in_the_form_of_the_rows(model):
    expected = model.predict(NEW)["probability"].to_numpy()
    shuffled = NEW.to_pandas().sample(frac=1, random_state=0)
    assert model.predict(shuffled).sort_index()["probability"].to_numpy() == pytest.approx(expected, abs=1e-5)
    for data in (NEW.to_dicts(), NEW.to_arrow(), batches(NEW), lambda: (features for features, _ in batches(NEW))):
        assert model.predict(data)["probability"].to_numpy() == pytest.approx(expected, abs=1e-5)
    assert model.predict(NEW.clear()).shape == model.predict([]).shape == (0, 2)


def test_a_saved_model_serves_python_and_the_command_line(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = widedeep.load(tmp_path / "model")
    loaded.save(tmp_path / "model")
    assert loaded.predict(NEW).equals(model.predict(NEW))
    NEW.write_csv(tmp_path / "new.csv")
    assert kit.cli(tmp_path, "predict", "model", "new.csv", "-o", "out.parquet") == 0
    assert pl.read_parquet(tmp_path / "out.parquet").equals(model.predict(NEW))
    with pytest.raises(widedeep.InputError, match="something other than a model"):
        model.save(tmp_path)
    assert (tmp_path / "new.csv").exists()


def test_an_input_fn_and_a_models_settings_give_that_model_again(model):
    again = widedeep.fit(lambda: batches(TRAIN), settings=model.settings)
    assert again.settings == model.settings
    assert again.predict(NEW).equals(model.predict(NEW))
    scratch = again._folder.path
    del again
    gc.collect()
    assert not scratch.exists()


def test_fit_gives_the_pipelines_model_and_load_takes_a_uri(finished_project):
    with chdir(finished_project):
        registered = widedeep.load("models:/shop@challenger")
    settings = ModelFolder(finished_project / "model").config.model_settings()
    assert widedeep.fit(kit.examples(), settings=settings).predict(NEW).equals(registered.predict(NEW))


def test_a_dataset_with_own_features_and_labels_in_the_hundreds_of_thousands():
    def dataset(frame):
        features = {"age": frame["age"].to_numpy()[:, None], "city": frame["city"].to_list()}
        features["plan"] = frame["plan"].rank("dense").to_numpy().astype(np.int64)
        return tf.data.Dataset.from_tensor_slices((features, frame["spend"].to_numpy()[:, None])).batch(64)

    columns = {"age": {"kind": "numeric"}, "city": {"kind": "vocabulary"}, "plan": {"kind": "identity", "buckets": 4}}
    features = {"columns": columns, "wide": ["city", "plan"], "deep": {"age": {"as": "value"}}}
    settings = {"features": features, "training": {"max_epochs": 15, "threads": 1}}
    model = widedeep.fit(lambda: dataset(kit.examples()), validation=dataset(NEW), settings=settings)
    assert model.settings["data"]["types"]["plan"]["type"] == "integer"
    assert model.evaluate(dataset(NEW))["rmse"] == pytest.approx(model.metrics["rmse"], rel=1e-4)
    assert model.metrics["rmse"] < 0.4 * NEW["spend"].std()
    with pytest.raises(widedeep.InputError, match="repeats for ever"):
        widedeep.fit(dataset(NEW).repeat())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: widedeep.fit(TRAIN, "bougth"), "Did you mean 'bought'"),
        (lambda _: widedeep.fit("shop.csv", "bought"), "Can't take rows from this str"),
        (lambda _: widedeep.fit((TRAIN, [1, 0])), "2 labels for 1,200 rows"),
        (lambda _: widedeep.fit(TRAIN, "bought", settings=["model.dropout=2"]), "model.dropout"),
        (lambda _: widedeep.load("nowhere"), "not a model folder"),
        (lambda model: model.predict(NEW.drop("city")), "no column 'city'"),
        (lambda model: model.predict([{"age": "old", "city": "Oslo", "plan": "pro"}]), "row 1, column 'age'"),
        (lambda model: model.evaluate(NEW.drop("bought")), "no column 'bought'"),
    ],
)
def test_bad_input_is_named(model, call, message):
    with pytest.raises(widedeep.InputError, match=message):
        call(model)


def test_a_pickle_or_a_copy_predicts_the_same_and_outlives_its_folder(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = widedeep.load(tmp_path / "model")
    stored, duplicate = pickle.dumps(loaded), copy.deepcopy(loaded)
    shutil.rmtree(tmp_path / "model")
    for other in (pickle.loads(stored), duplicate):
        assert other.predict(NEW).equals(model.predict(NEW))
        assert other.metrics == model.metrics
        other.save(tmp_path / "again")


@pytest.mark.parametrize("classes", [(False, True), (0, 1), ("0", "1")])
def test_predicted_labels_have_the_labels_type(classes):
    rows = TRAIN.select("age", y=pl.when(pl.col("age") > 50).then(pl.lit(classes[1])).otherwise(pl.lit(classes[0])))
    rows = rows.to_pandas().sample(frac=1, random_state=0)
    model = widedeep.fit(rows, "y", settings=BRIEF | {"model.hidden_units": [4]})
    assert (model.predict_labels(rows) == rows["y"]).mean() == pytest.approx(model.evaluate(rows)["accuracy"])


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (["False", "True"], [False, True]),
        (["-1", "20"], [-1, 20]),
        (["0.5", "1"], [0.5, 1.0]),
        (["007", "1"], ["007", "1"]),
        (["no", "yes"], ["no", "yes"]),
    ],
)
def test_the_classes_of_a_text_file_get_the_type_that_they_spell(classes, expected):
    assert typed_classes(classes).equals(pl.Series(expected), check_dtypes=True)


def test_evaluating_on_few_or_unrelated_rows_warns(model, capsys):
    model.evaluate(NEW)
    assert "Warning" not in capsys.readouterr().err
    model.evaluate(NEW.with_columns(pl.col("bought").shuffle(0)).head(20))
    warnings = capsys.readouterr().err
    assert "it has only 20 rows" in warnings
    assert "no better than a constant" in warnings
