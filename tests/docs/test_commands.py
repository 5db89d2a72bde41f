"""test_NAME runs the commands of docs/NAME.md in order, read from the page, and supplies the files that they name."""

import json
import re
import shutil

import httpx
import polars as pl
import pytest
import yaml

from tests import kit
from tests.docs import pages
from tests.recommend import logs
from tests.shop import shop
from tests.workflows.estimator import cases
from tests.workflows.test_forecast import sales
from widedeep.serving.folder import ModelFolder

pytestmark = pytest.mark.docs


def examples_of(name, language):
    return [block for found, block in pages.blocks(pages.PAGES[name].read_text()) if found == language]


def run_python(page, code):
    return page.type(f"python - <<'END'\n{code}END")


def settings_of(root, group):
    return yaml.safe_load((root / "conf" / group / f"{root.name}.yaml").read_text())


def metrics_of(root):
    return json.loads((root / "reports/metrics.json").read_text())["test"]


def people(root, count):
    """The first test rows of the census, each with an id."""
    names = yaml.safe_load((root / "conf/data/census.yaml").read_text())["format"]["names"]
    rows = pl.read_csv(root / "data/raw/adult.test.gz", skip_rows=1, has_header=False, new_columns=names, n_rows=count)
    return rows.with_columns(pl.col(pl.String).str.strip_chars(" .")).with_row_index("id")


def send(page, rows):
    body = {"dataframe_records": rows.to_dicts()}
    answer = httpx.post(f"http://127.0.0.1:{page.port}/invocations", json=body, trust_env=False, timeout=60)
    assert len(answer.json()["predictions"]) == len(rows)


def write_customers(folder):
    kit.examples(300).select("age", "city", "plan", Churn="bought").write_csv(folder / "customers.csv")


def write_events(folder):
    for name, table in zip(("events", "items"), logs.shop(users=150, items=40), strict=True):
        table.write_csv(folder / f"{name}.csv")


def write_estimator(folder):
    """A checkpoint of the real Estimator, and its columns."""
    (model_dir := folder / "old/model_dir").mkdir(parents=True)
    for path in (cases.FIXTURES / "binary").glob("after.*"):
        shutil.copy(path, model_dir)
    (model_dir / "checkpoint").write_text('model_checkpoint_path: "after"\n')
    (folder / "columns.py").write_text((cases.FIXTURES.parent / "columns.py").read_text() + "\nbuild = plain\n")


def shorten(root):
    """One epoch on one thread, for a project that init has made."""
    path = root / "conf/training/default.yaml"
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | {"max_epochs": 1, "threads": 1}))


def history(page):
    return [(change["action"], change["version"]) for change in page.json("widedeep history --json")["changes"]]


def test_readme(page, clone):
    page.folder = home = clone.parent
    for write in (write_customers, write_events, write_estimator):
        write(home)
    shop(150, 480)[0].write_csv(home / "orders.csv")
    page.through("init churn")
    shorten(home / "churn")
    assert "auc" in page.through("widedeep report")
    page.through("import-estimator")
    assert settings_of(home / "leaving", "data")["question"]["horizon"] == "60d"
    assert settings_of(home / "shop", "data")["task"] == "ranking"
    assert ModelFolder(home / "imported").digest

    # This environment stands in for the one that make would install.
    page.folder = clone
    (clone / ".venv/bin").mkdir(parents=True)
    for program in (page.program, shutil.which("dvc")):
        (clone / ".venv/bin" / str(program).rpartition("/")[2]).symlink_to(program)
    page.variables["BASH_FUNC_make%%"] = '() { command make --old-file=install "$@"; }'
    assert re.search(r"auc +0\.\d+ +0\.\d+", page.through("make"))

    assert "ahead" in page.through("widedeep baseline")
    page.through("widedeep export")
    assert len(pl.read_csv(clone / "scores.csv")) == 1000
    assert (clone / "census.onnx").stat().st_size
    page.through("widedeep serve")
    send(page, people(clone, 300))
    page.stop_server()
    assert "on 300 rows" in page.through("widedeep monitor")
    page.finish()


def test_sweeps(page, census):
    assert "#0 current" in page.through("widedeep runs first")
    page.through("dvc repro")
    page.through("model=wide,deep")
    page.through("widedeep ui")
    assert httpx.get(f"http://127.0.0.1:{page.port}/health", trust_env=False, timeout=60).is_success
    page.stop_server()
    page.examples["hydra/sweeper=optuna"] = "hydra/sweeper=optuna hydra.sweeper.n_trials=2"
    page.finish()


def test_daily(page, project):
    def arrive(day, *, swap_labels=False):
        rows = kit.examples(600, seed=day).with_columns(time=pl.lit(f"2025-03-{day:02}"))
        if swap_labels:
            rows = rows.with_columns(pl.col("bought").replace({"yes": "no", "no": "yes"}))
        rows.write_csv(path := project.parent / f"{day:02}.csv")
        page.variables["TODAYS_FILE"] = str(path)
        return rows

    page.folder = project
    (project / "experiments/daily.yaml").write_text(*examples_of("daily", "yaml"))
    kit.replace_in(project / "conf/config.yaml", "experiments: null", "experiments: daily")
    (project / "conf/promotion/default.yaml").write_text("{calibration: null, slices: [], latency_ms: null}")
    (project / "conf/monitoring/default.yaml").write_text("{margin: 0.3, calibration: null, prediction_distance: 0.5}")
    (project / "data/raw/daily").mkdir()
    for day in (1, 2):
        arrive(day).write_csv(project / f"data/raw/daily/{day:02}.csv")
    arrive(3)
    page.through("verdict.json")
    assert json.loads((project / "verdict.json").read_text())["outcome"] == "promoted"
    page.through("widedeep serve")
    script, page.waiting = page.waiting, []

    def end_of(day, **world):
        """The day's rows are answered, and the script runs. Returns the changes of the champion."""
        send(page, arrive(day, **world).drop("bought", "time"))
        page.server.wait_until(lambda: logged_rows() == 600 * (day - 3))
        page.waiting += script
        page.finish()
        return history(page)

    def logged_rows():
        return sum(len(pl.read_parquet(path)) for path in project.glob("log/*/*.parquet"))

    assert end_of(4) == [("promote", "1")]

    # Customers now do the opposite of what they did, and earlier days are put right to match.
    for path in project.glob("data/raw/daily/*"):
        arrive(int(path.stem), swap_labels=True).write_csv(path)
    assert end_of(5, swap_labels=True)[-1] == ("promote", "2")

    # They change back, and the shadow is the better model.
    address = f"http://127.0.0.1:{page.port}/model"
    page.server.wait_until(lambda: httpx.get(address, trust_env=False, timeout=60).json()["version"] == "2")
    assert end_of(6)[-1] == ("rollback", "1")


def test_configuration(page, census):
    page.variables["EDITOR"] = "sed -i s/relu/gelu/"
    assert "challenger is version 2" in page.through("dvc repro")
    assert "moves no alias" in page.through("dvc exp run")
    assert yaml.safe_load((census / "params.yaml").read_text())["model"]["sides"] == ["deep"]
    page.finish()


def test_scoring(page, census):
    rows = people(census, 20).rename({"id": "customer_id"}).with_columns(day=pl.lit("2025-03-01"))
    (census / "exports").mkdir()
    for name in ("customers.csv", "exports/a.csv", "exports/b.csv"):
        rows.write_csv(census / name)
    assert "class,probability\n" in page.through("| head")
    page.through("scores.parquet")
    assert pl.read_parquet(census / "scores.parquet").shape == (40, 4)
    assert json.loads(page.through("curl"))["predictions"][0].keys() == {"class", "probability"}
    assert "education" in page.through("--summary")
    assert pl.read_csv(census / "why.csv")["customer_id"].to_list() == list(range(20))
    page.through("mlflow models serve")
    send(page, rows.drop("customer_id", "day", "income"))
    page.finish()


def test_recommender(page, tmp_path):
    write_events(tmp_path)
    page.through("cd shop")
    shorten(page.folder)
    page.through("top.csv")
    assert len(pl.read_csv(page.folder / "top.csv")) == 150 * 10
    found = json.loads(page.through("curl"))["recommendations"]
    assert [row["user"] for row in found] == ["u7"] * 3 + ["u8"] * 3
    page.finish()


def test_promotion(page, census):
    page.type("sed -i 's/^seed: 0/seed: 1/' conf/config.yaml && dvc repro")
    page.through("widedeep history")
    assert history(page) == [("promote", "1"), ("promote", "2"), ("rollback", "1")]
    assert "Version 1 of census is reproduced exactly" in page.through("widedeep reproduce")

    page.type("widedeep train -m sweep=default hydra.sweeper.study_name=first hydra.sweeper.n_trials=1 seed=2")
    write_estimator(census)
    page.type("widedeep import-estimator old/model_dir --columns columns.py:build -o imported")
    page.examples["3f2a91c0"] = page.json("widedeep runs first --json")["runs"][0]["run_id"][:8]
    page.examples["promote 7"] = "promote 3"
    page.finish()
    assert history(page)[-1] == ("promote", "3")


def test_monitoring(page, census):
    rows = people(census, 500)
    rows.select("id", "income").write_csv(census / "outcomes.csv")
    page.through("widedeep serve")
    send(page, rows.drop("income"))
    page.stop_server()
    assert "on 500 rows" in page.through("--last 7d")
    assert "auc" in page.through("--labels")
    page.finish()


def test_export(page, census):
    page.finish()
    (code,) = examples_of("export", "python")
    assert re.search(r"\['(<=|>)50K'\] \[0\.\d+\]", run_python(page, code + "print(classes, probabilities)\n"))
    assert (census / "context/Dockerfile").exists()


def test_init(page, tmp_path):
    write_customers(tmp_path)
    page.through("cd churn")
    shorten(page.folder)
    page.finish()
    assert "auc" in metrics_of(tmp_path / "churn")


def test_baseline(page, census):
    for _ in range(2):
        assert re.search(r"model +boosting +constant", page.through("widedeep baseline"))
    page.finish()


def test_features(page, census):
    page.finish()


def test_model_fn(page, census):
    (census / "experiments/gated.py").write_text(*examples_of("model_fn", "python"))
    page.finish()
    (model,) = census.glob("outputs/*/*/model")
    assert any("gate" in name for name in ModelFolder(model).state())


def test_migration(page, tmp_path):
    write_estimator(tmp_path)
    pl.DataFrame(cases.rows(5, 0)).select("size", "colour", "shop", "slot").write_csv(tmp_path / "rows.csv")
    assert len(re.findall(r"^[01],0\.\d+$", page.through("widedeep predict"), re.M)) == 5
    page.finish()


def test_joins(page, tmp_path):
    rows = kit.examples(300).with_columns(customer=pl.format("c{}", pl.col("id") % 40), sku=pl.col("plan"))
    days = pl.date(2025, 3, pl.col("id") % 28 + 1)
    rows.select("customer", "sku", "age", ordered_at=days, returned="bought").write_csv(tmp_path / "orders.csv")
    rows.head(40).select("customer", "city").write_csv(tmp_path / "customers.csv")
    prices = [f"{sku},2025-{month:02}-10,{len(sku) * month}" for sku in ("free", "plus", "pro") for month in (2, 3)]
    (tmp_path / "prices.csv").write_text("\n".join(["sku,since,price", *prices]))
    page.through("widedeep init returns")
    customers, prices = settings_of(tmp_path / "returns", "data")["joins"]
    assert ("time" in customers, prices["time"]) == (False, "ordered_at")
    lines = rows.select(basket_id=pl.col("id") % 100, sku=pl.col("id") % 7, price="age")
    lines.write_csv(tmp_path / "lines.csv")
    lines.group_by("basket_id").agg(fraud=(pl.col("sku") < 2).any()).sort("basket_id").write_csv(
        tmp_path / "baskets.csv"
    )
    pl.DataFrame({"sku": range(7), "kind": ["toy"] * 2 + ["tv"] * 5}).write_csv(tmp_path / "products.csv")
    page.through("widedeep init fraud")
    assert settings_of(tmp_path / "fraud", "data")["aggregates"][0]["files"] == "data/raw/lines.csv"
    page.finish()


def test_logs(page, tmp_path):
    orders, customers, tickets = shop(150, 480)
    old = orders.head(orders.height * 4 // 5)
    tables = {"orders": old, "newer_orders": orders.slice(old.height), "customers": customers, "tickets": tickets}
    for name, table in tables.items():
        table.write_csv(tmp_path / f"{name}.csv")
    page.through("cd churn")
    shorten(page.folder)
    page.finish()
    assert pl.read_csv(tmp_path / "leaving.csv")["customer"].sort().equals(customers["customer"].sort())


def test_forecasts(page, tmp_path):
    sales().write_csv(tmp_path / "sales.csv")
    page.through("cd demand")
    shorten(page.folder)
    page.finish()
    assert pl.read_csv(tmp_path / "next_week.csv").shape == (7 * 7, 3)
    assert len(json.loads((page.folder / "reports/backtest.json").read_text())["periods"]) == 2


def test_targets(page, tmp_path):
    kit.examples(300).select("age", "city", click="bought", price="spend").write_csv(tmp_path / "impressions.csv")
    page.finish()
    written, (shown,) = settings_of(tmp_path / "ads", "data"), map(yaml.safe_load, examples_of("targets", "yaml"))
    assert {name: target["task"] for name, target in written["targets"].items()} == {
        name: target["task"] for name, target in shown["targets"].items()
    }


def test_scaling(page, census):
    (census / ".dvc/tmp/rwlock").write_text("")
    page.finish()
    assert not (census / ".dvc/tmp/rwlock").exists()
    assert (census / "dvc.lock").exists()
