"""The routine of docs/daily.md, with experiments/daily.yaml as it is shipped."""

import shutil

import polars as pl

from tests import kit
from widedeep.artifact.folder import ModelFolder
from widedeep.sources.splits import Splits

ROWS = 2500


def arrive(root, day, *, swap_labels=False):
    rows = kit.examples(ROWS, seed=day).with_columns(time=pl.lit(f"2025-03-{day:02}"))
    if swap_labels:
        rows = rows.with_columns(pl.col("bought").replace({"yes": "no", "no": "yes"}))
    (root / "data/raw/daily").mkdir(exist_ok=True)
    rows.write_csv(root / f"data/raw/daily/{day:02}.csv")


def test_three_days_one_of_them_refused(new_shop):
    shop, root = new_shop, new_shop.root
    shutil.copy(kit.REPOSITORY / "experiments/daily.yaml", root / "experiments")
    kit.replace_in(root / "conf/config.yaml", "experiments: null", "experiments: daily")
    shop.rules(latency_ms=None)

    def routine():
        kit.run_stages(root)
        splits = Splits(root / "data/splits")
        assert (splits.rows("validation"), splits.rows("test")) == (ROWS, ROWS)
        return ModelFolder(root / "model"), *shop.promote()

    for day in (1, 2, 3):
        arrive(root, day)
    first, status, verdict = routine()
    assert (status, verdict["champion"], first.record.parent_digest) == (0, None, None)

    # A faulty export swaps the labels of the days that are learned from.
    for day in (2, 3):
        arrive(root, day, swap_labels=True)
    arrive(root, 4)
    second, status, verdict = routine()
    assert (status, verdict["results"]["no worse"], second.record.parent_digest) == (1, "failed", first.digest)
    assert shop.aliases() == {"challenger": "2", "champion": "1"}

    # It is mended, and the first day's file is put away.
    for day in (2, 3, 5):
        arrive(root, day)
    (root / "data/raw/daily/01.csv").rename(root / "01.csv")
    third, status, verdict = routine()
    assert (status, third.record.parent_digest) == (0, first.digest), verdict["details"]
    assert verdict["warnings"] == []  # neither has seen the newest day
    assert [change["version"] for change in shop.json("history")[1]["changes"]] == ["1", "3"]

    # What its parent learned from counts as seen, and its test split is found although the glob has grown.
    arrive(root, 6)
    kit.run_stages(root, ["compose", "ingest"])
    shop.crown(1)
    assert shop.promote("--dry-run")[1]["metrics"] == verdict["metrics"]
    warnings = shop.promote("--dry-run", "--data", "01.csv")[1]["warnings"]
    assert warnings[0].startswith("The candidate, version 3, may have trained on 100.0% of these rows")
