"""Cells are planted in the data, and then sought in every byte that leaves the project."""

import io
import json
import pickle
import shutil
import struct
import zipfile

import numpy as np
import polars as pl
import pytest
import yaml

import widedeep
from tests import kit
from tests.recommend import logs
from tests.workflows.serve.serving import client_of
from widedeep.core.config.project import Project
from widedeep.core.config.promotion import PromotionConfig
from widedeep.serving.folder import ModelFolder
from widedeep.tracking.gate.rows import FileRows
from widedeep.tracking.gate.slices import find_slices
from widedeep.tracking.store import Store
from widedeep.workflows.serve.follower import Follower

RANDOM = np.random.default_rng(0)
ROWS = 601
CUSTOMERS = pl.DataFrame(
    {
        "customer": [f"customer-{n:03}-key" for n in range(200)],
        "segment": ["home", "trade"] * 100,
        "email": [f"person{n}@example.com" for n in range(200)],
    }
)
ORDERS = pl.DataFrame(
    {
        "id": range(ROWS),
        "customer": CUSTOMERS["customer"].gather(np.arange(ROWS) % 200),
        "note": [f"please call back on 555{n} about the order" for n in RANDOM.integers(10**6, 10**7, ROWS)],
        "card": RANDOM.choice(4_111_000_000_000_000 + RANDOM.integers(10**11, size=8), ROWS),
        "doctor": RANDOM.choice([f"Doctor Secret{n}" for n in range(5)], ROWS),
        "nickname": RANDOM.choice([f"nickname-{n}-unused" for n in range(5)], ROWS),
        "street": [f"{n} Hidden Street" if n % 2 else "High Street" for n in range(ROWS)],
        "salary": RANDOM.uniform(2e4, 9e4, ROWS).round(4),
        "debt": RANDOM.uniform(2e5, 9e5, ROWS).round(4),
        "basket": ["|".join(f"good{n}" for n in RANDOM.choice(40, 6, replace=False)) for _ in range(ROWS)],
        "bought": np.where(np.arange(ROWS) % 2, "yes", "no"),
    }
)
TYPES = dict.fromkeys(["note", "doctor", "nickname", "street", "segment", "email"], "text")
DATA = kit.settings()["data"] | {
    "types": TYPES | {"card": "integer", "salary": "number", "debt": "number", "basket": "text_list"},
    "joins": [{"files": "data/raw/customers.csv", "key": "customer", "columns": ["segment", "email"]}],
}
COLUMNS = {
    "note": {"kind": "text"},
    **{name: {"kind": "hashed", "buckets": 50} for name in ("card", "doctor", "email")},
    **{name: {"kind": "vocabulary", "min_count": 2} for name in ("nickname", "street", "segment", "basket")},
    "salary": {"kind": "numeric", "normalize": "quantile"},
    "debt": {"kind": "numeric", "normalize": "robust"},
    "pair": {"kind": "crossed", "of": [{"source": "doctor"}, "segment"], "buckets": 50},
}
FEATURES = {
    "columns": COLUMNS,
    "wide": ["note", "card", "doctor", "email", "street", "segment", "basket", "pair"],
    "deep": {"salary": {"as": "value"}, "debt": {"as": "value"}},
}


def planted():
    texts = [*CUSTOMERS["customer"], *CUSTOMERS["email"], *(note.split()[4] for note in ORDERS["note"])]
    texts += ["Hidden Street", "Doctor Secret", "-unused", *map(str, ORDERS["card"].unique())]
    texts += [json.dumps(basket.split("|"), separators=(",", ":")) for basket in ORDERS["basket"]]
    numbers = [number for number in (*ORDERS["salary"], *ORDERS["debt"]) if number != round(number, 2)]
    return [text.encode() for text in (*texts, *map(str, numbers))] + [struct.pack("<d", n) for n in numbers]


def contents(name, content):
    """A file's bytes, and those that it holds in compressed form."""
    yield name, content
    if content.startswith(b"PAR1"):
        yield name, pl.read_parquet(content).write_json().encode()
    elif content.startswith(b"PK") and not name.endswith("widedeep.zip"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            yield from ((f"{name}/{inner}", archive.read(inner)) for inner in archive.namelist())


def leaks(*places, secrets=None):
    """A secret for each file that has one."""
    files = [path for place in places for path in (place, *place.rglob("*")) if path.is_file()]
    found, secrets = {}, secrets or planted()
    distinct = {content: name for path in files for name, content in contents(str(path), path.read_bytes())}
    for content, name in distinct.items():
        if not name.endswith((".png", "widedeep.zip")):  # a picture is drawn from its table in curves/
            found.update((name, secret) for secret in secrets if secret in content)
    return found


@pytest.fixture(scope="module")
def project(tmp_path_factory, empty_store):
    root = kit.make_project(tmp_path_factory.mktemp("planted") / "shop")
    ORDERS.write_csv(root / "data/raw/shop.csv")
    CUSTOMERS.write_csv(root / "data/raw/customers.csv")
    for group, settings in (("data", DATA), ("features", FEATURES)):
        (root / "conf" / group / "shop.yaml").write_text(yaml.safe_dump(settings))
    with (root / "conf/model/wide_deep.yaml").open("a") as file:
        file.write("trees: {count: 30, learning_rate: 0.3}\n")
    shutil.copy(empty_store, root / "mlflow.db")
    kit.run_stages(root)
    return root


def test_no_cell_is_registered_logged_saved_or_exported(project, tmp_path):
    assert kit.cli(project, "promote", "--data", "data/raw/shop.csv") == 1  # which keeps a verdict
    assert kit.cli(project, "export", "model", "-o", tmp_path / "model.onnx") == 0
    ORDERS.with_columns(street=pl.lit("9 Hidden Street")).write_csv(project / "drifted.csv")
    assert kit.cli(project, "monitor", "models:/shop@challenger", "drifted.csv") == 1
    model = widedeep.load(project / "model")
    model.save(tmp_path / "saved")
    (tmp_path / "model.pickle").write_bytes(pickle.dumps(model))
    assert leaks(tmp_path, *(project / name for name in ("model", "reports", "mlruns", "mlflow.db"))) == {}
    assert len(leaks(project / "data/splits/tables", project / "data/encoded/statistics.json")) == 2  # it can find them

    names = [item["name"] for item in json.loads((project / "reports/curves/wide_weights.json").read_text())]
    assert {"segment=trade", "doctor=(hashed) × segment=trade"} <= set(names)
    assert kit.cli(project, "explain", "model", "data/raw/shop.csv", "--summary", "-o", tmp_path / "why.csv") == 0
    assert "doctor=Doctor Secret" in (tmp_path / "why.csv").read_text()


def test_the_project_has_trees_whose_weight_and_score_are_reported_and_logged(project):
    model = ModelFolder(project / "model")
    weight, own = model.statistics.member_weights["trees"], model.record.history.members["trees"].metrics
    assert f"The trees have a weight of {weight:.2f}" in (project / "reports/notes.txt").read_text()
    logged = Store.of(Project.at(project)).client.get_run(model.record.run_id).data.metrics
    assert (logged["members/trees/weight"], logged["members/trees/average_loss"]) == (weight, own["average_loss"])


def test_the_gate_names_the_slices_of_a_hashed_input_only_if_asked(project):
    model, rows = ModelFolder(project / "model"), FileRows(project / "data/raw/shop.csv")
    found, asked = (list(find_slices(rows, model, PromotionConfig(slices=s), [])) for s in (None, ["doctor"]))
    assert [len(own.rows) for own in found if own.column == "doctor"] == [len(own.rows) for own in asked]
    assert ["Secret" in str([own.name for own in slices]) for slices in (found, asked)] == [False, True]
    assert "segment = 'trade'" in [own.name for own in found]  # which the side table adds


def test_new_values_of_a_hashed_input_are_still_noticed(project, tmp_path, capsys):
    ORDERS.with_columns(doctor=pl.lit("Doctor New")).write_csv(tmp_path / "rows.csv")
    assert kit.cli(project, "predict", "model", tmp_path / "rows.csv", "-o", tmp_path / "out.csv") == 0
    said = capsys.readouterr().err
    assert "'doctor' has 100.0% unseen values" in said
    assert "'card'" not in said


def test_a_side_table_is_found_in_the_project_or_by_a_flag(project, tmp_path, capsys, monkeypatch):
    import mlflow.pyfunc

    def predicted(folder, *arguments):
        assert kit.cli(folder, "predict", *arguments, tmp_path / "rows.csv", "-o", tmp_path / "out.parquet") == 0
        return pl.read_parquet(tmp_path / "out.parquet")["probability"].to_list()

    (rows := ORDERS.head(4)).write_csv(tmp_path / "rows.csv")
    newer = CUSTOMERS.with_columns(pl.col("segment").reverse())
    newer.write_csv(tmp_path / "today.txt", separator=";")
    model = widedeep.load(project / "model")
    old, new = (model.predict(rows.join(t, on="customer"))["probability"].to_list() for t in (CUSTOMERS, newer))
    assert old != new
    model.save(alone := tmp_path / "alone")

    assert kit.cli(tmp_path, "predict", alone, "rows.csv") == 2
    assert "data/raw/customers.csv" in (said := capsys.readouterr().err)
    assert "--tables PATH" in said
    assert predicted(project, "models:/shop@challenger") == predicted(tmp_path, project / "model") == old
    assert predicted(tmp_path, alone, "--tables", project) == old
    assert predicted(tmp_path, alone, "--tables", "today.txt") == new
    assert widedeep.load(alone, tables=newer).predict(rows)["probability"].to_list() == new
    assert pickle.loads(pickle.dumps(model)).predict(rows)["probability"].to_list() == old
    with client_of(Follower(str(alone), Project.at(tmp_path), tables=[str(tmp_path / "today.txt")])) as client:
        answer = client.post("/invocations", json={"dataframe_records": rows.to_dicts()}).json()
    assert [row["probability"] for row in answer["predictions"]] == pytest.approx(new)

    copy = shutil.copytree(project, tmp_path / "copy")
    newer.write_csv(copy / "data/raw/customers.csv")
    assert predicted(copy, "model") == predicted(copy, "models:/shop@challenger") == new
    shutil.rmtree(copy / "data/raw")
    assert predicted(copy, "model") == old  # from the splits

    monkeypatch.setenv("WIDEDEEP_TABLES", str(tmp_path / "today.txt"))
    logged = mlflow.pyfunc.load_model(str(next((project / "mlruns").rglob("MLmodel")).parent))
    assert logged.predict(rows.drop("id", "nickname", "bought").to_pandas())["probability"].to_list() == new


def test_the_gate_takes_a_side_table_too(project, tmp_path, capsys):
    def auc(*arguments):
        kit.cli(project, "promote", "--dry-run", "--json", "--data", "data/raw/shop.csv", *arguments)
        return json.loads(capsys.readouterr().out)["metrics"]["candidate"]["auc"]

    CUSTOMERS.with_columns(pl.col("segment").reverse()).write_csv(tmp_path / "swapped.csv")
    assert auc("--tables", tmp_path / "swapped.csv") < 0.5 < auc()


def test_a_fitted_recommender_keeps_its_log_only_in_its_process(tmp_path):
    events = logs.shop(users=130)[0]
    data = {"task": "ranking", "events": {"user": "user", "item": "item", "time": "time", "candidates": 10}}
    settings = {"data": data, "training": {"max_steps": 2, "threads": 1}}
    model = widedeep.fit(events, preset="quick", settings=settings)
    model.save(tmp_path / "saved")
    assert leaks(tmp_path, secrets=[b"u123"]) == {}
    assert not (tmp_path / "saved/tables").exists()
    with pytest.raises(widedeep.InputError, match="the event log that it was fitted on"):
        widedeep.load(tmp_path / "saved")
    pairs = events.tail(20).select("user", "item")
    assert widedeep.load(tmp_path / "saved", tables=events).predict(pairs).equals(model.predict(pairs))


@pytest.mark.parametrize("name", ["log", "data", "my [requests]/*new*"])
def test_git_ignores_the_request_log_whatever_it_is_called(name, tmp_path):
    kit.git(tmp_path, "init", "--quiet")
    assert kit.cli(tmp_path, "serve", "no_model", "--port", "0", "--log", name) == 2
    (tmp_path / name / "2026-01-31").mkdir()
    for file in ("2026-01-31/1.parquet", "mine.txt"):
        (tmp_path / name / file).touch()
    assert kit.git(tmp_path, "ls-files", "--others", "--exclude-standard") == f"{name}/mine.txt"
