"""Taking new rows and items into an index, which must then be the one that the whole log gives."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.recommend import logs
from widedeep.core.errors import InputError
from widedeep.data.ingest import ingest
from widedeep.data.lookups.table_finder import TableFinder
from widedeep.recommend import lookup as lookups
from widedeep.recommend import updates
from widedeep.recommend.lookup import EventLookup, event_lookup
from widedeep.recommend.views import Edit, spliced, spliced_sums

OWN = {"order": "order", "baskets": True, "kind": "kind", "kinds": ["buy", "view"], "steps": 2, "factors": 2}
LABELLED = {"own": OWN | {"kind": None, "kinds": []}, "task": "binary", "label": "y", "positive": "yes"}


def drawn_rows(random, count, first, last, names=12):
    """There are ties, repeats and equal rows, and an order's lines may be far apart."""
    columns = {"user": random.integers(names, size=count), "item": random.integers(2 * names, size=count)}
    columns |= {"time": random.integers(first, last, count), "kind": random.choice(["buy", "buy", "view"], count)}
    orders = (columns["time"] + random.integers(25, size=count)) // 20
    rows = pl.DataFrame(columns | {"order": orders, "y": random.choice(["yes", "yes", "no"], count)})
    return rows.with_columns(order=pl.when(pl.Series(random.random(count) < 0.6)).then("order"))


def drawn_items(random):
    names = random.choice(60, 20, replace=False)
    return pl.DataFrame({"item": names.astype(str), "tags": [f"t{name % 3}|u{name % 5}" for name in names]})


def found(config, folder, previous=None):
    tables = TableFinder([], [folder], previous=previous).find(config, folder / "model", None)
    tables.warm_up()
    return tables


def append(path, rows):
    with path.open("a") as file:
        file.write(rows.write_csv(include_header=False))


@pytest.fixture
def indexed(monkeypatch):
    """How many rows each call of `index_log` gets in an update."""
    counts, index_log = [], updates.index_log
    monkeypatch.setattr(
        updates, "index_log", lambda rows, *rest: counts.append(sum(map(len, rows))) or index_log(rows, *rest)
    )
    return counts


@pytest.mark.parametrize("size", [0, 9, 5000])
def test_a_view_is_the_edited_array(size):
    random = np.random.default_rng(size)
    old, added = (np.sort(random.integers(size + 1, size=count)) for count in (size, 6))
    removed = np.flatnonzero(random.random(size) < 0.3)
    edit, expected = Edit(removed, np.searchsorted(old, added)), np.sort(np.append(np.delete(old, removed), added))
    view, values = spliced(old, edit, added), np.arange(-1, size + 2)
    assert view[:].tolist() == expected.tolist()
    for side in ("left", "right"):
        assert np.searchsorted(view, values, side).tolist() == np.searchsorted(expected, values, side).tolist()
    assert spliced_sums(np.append(0, np.cumsum(old)), edit, added)[:].tolist() == [0, *np.cumsum(expected)]


@pytest.mark.parametrize("seed", range(2))
def test_an_updated_index_is_the_one_of_the_whole_log(seed, tmp_path, monkeypatch):
    random, settings = np.random.default_rng(seed), (LABELLED if seed % 2 else {"own": OWN})
    config = logs.data_config(tmp_path, drawn_items(random), files="day*.csv", **settings)
    drawn_rows(random, 600, 0, 400).write_csv(first := tmp_path / "day0.csv")
    changes = [
        lambda: append(first, drawn_rows(random, 3, 450, 460, names=14)),
        lambda: drawn_rows(random, 3, 385, 470, names=14).write_csv(tmp_path / "day1.csv"),
        lambda: drawn_items(random).write_parquet(tmp_path / "items.parquet"),
        lambda: pl.concat([drawn_rows(random, 40, 0, 500, 30), old := pl.read_csv(first), old.head(2)]).write_csv(
            first
        ),
        lambda: append(tmp_path / "day1.csv", drawn_rows(random, 5, 480, 520)),
    ]
    tables, stored, store = found(config, tmp_path), [], EventLookup.store
    monkeypatch.setattr(EventLookup, "store", lambda self, *given: stored.append(self) or store(self, *given))
    queries = pl.DataFrame({"user": [*"0123", "13", "new"]}).join(pl.DataFrame({"time": [None, 390.0]}), how="cross")
    are_views = []
    for change in changes:
        change()
        ours, theirs = event_lookup(tables := found(config, tmp_path, tables)), event_lookup(found(config, tmp_path))
        assert stored.pop() is theirs and not stored
        are_views.append(not ours.path.exists())
        for name in ("items", "users", "times"):
            assert list(getattr(ours.index, name)) == list(getattr(theirs.index, name))
        assert ours.index.arrays.keys() == theirs.index.arrays.keys()
        for path, array in theirs.index.arrays.items():
            np.testing.assert_array_equal(ours.index.arrays[path][:], array, path)
        answers = []
        for own in (ours, theirs):
            histories = own.log.histories(queries, pl.DataFrame({"user": ["1", "new"], "item": ["3", "4"]}))
            chosen = own.catalogue.retriever.candidates(histories, own.log.hidden(histories), 10)
            answers.append(own.candidate_rows(queries, histories, *chosen))
        assert_frame_equal(*answers, check_exact=True)
    assert any(are_views) and not all(are_views)


def test_an_update_reads_and_indexes_only_what_is_new(tmp_path, indexed, monkeypatch):
    config = logs.data_config(tmp_path, own={"steps": 2, "factors": 0}, files="log.csv")
    events = pl.select(time=pl.int_range(9000)).with_columns(user=pl.col("time") % 3, item=pl.col("time") % 50)
    events.head(-2).write_csv(log := tmp_path / "log.csv")
    tables, parsed, store_source = found(config, tmp_path), [], lookups.store_source

    def counted(*given):
        source = store_source(*given)
        parsed.extend(part.rows for part in source.parts)
        return source

    monkeypatch.setattr(lookups, "store_source", counted)
    append(log, events.tail(2))
    with log.open("a") as file:
        file.write("9000,0,4")  # of 42
    tables = found(config, tmp_path, tables)
    assert (indexed, len(event_lookup(tables).log.times)) == ([2 * 3], 9000)
    assert sum(parsed) < 4000

    with log.open("a") as file:
        file.write("2\nsoon,1,1\n")
    with pytest.raises(InputError, match="line 9003"):
        found(config, tmp_path, tables)
    events.tail(-1).write_csv(log)  # a row is gone, so all are indexed anew
    assert event_lookup(found(config, tmp_path, tables)).log.times[0] == 1


@pytest.mark.parametrize("column", ["user", "item", "time", "order", "kind"])
def test_an_edited_cell_reaches_a_server_and_the_next_ingest(column, tmp_path):
    split = {"by": "time", "column": "time", "validation": 0, "test": 0}
    config = logs.data_config(tmp_path, own=OWN, files="day*.csv", split=split)
    rows = pl.DataFrame({"user": [1, 1, 1], "item": [1, 2, 3], "time": [1, 2, 9], "order": [1, 2, 3], "kind": "buy"})
    rows.head(2).write_csv(tmp_path / "day0.csv")
    rows.tail(1).write_csv(tmp_path / "day1.csv")
    tables, _ = found(config, tmp_path), ingest(config, tmp_path, tmp_path / "splits", cache=tmp_path / "cache")
    rows[0, column] = "view" if column == "kind" else 2
    rows.head(2).write_csv(tmp_path / "day0.csv")
    ours, theirs = (event_lookup(found(config, tmp_path, previous)).index for previous in (tables, None))
    for path, array in theirs.arrays.items():
        np.testing.assert_array_equal(ours.arrays[path][:], array, path)
    kept = ingest(config, tmp_path, tmp_path / "splits", cache=tmp_path / "cache")
    assert kept.digest("train") == ingest(config, tmp_path, tmp_path / "new").digest("train")


@pytest.mark.parametrize("files", ["day*.csv", "all.csv"])
def test_a_further_day_redoes_only_the_rows_that_it_changes(files, tmp_path, monkeypatch, indexed):
    """The last day has a line of an order that began on the day before."""
    split, random = {"by": "time", "column": "time", "validation": 0, "test": 0}, np.random.default_rng(0)
    config, filled, fill = logs.data_config(tmp_path, own=OWN, files=files, split=split), [], EventLookup.fill
    days = [drawn_rows(random, 30, 100 * day, 100 * day + 50).sort("time") for day in range(4)]
    days[3] = pl.concat([days[2].drop_nulls().head(1).with_columns(pl.col("time") + 100), days[3].tail(-1)])
    monkeypatch.setattr(EventLookup, "fill", lambda self, rows: filled.append(rows.height) or fill(self, rows))
    monkeypatch.setattr("widedeep.data.splits.parts._MAX_PART_ROWS", 30)
    for day, expected in ((1, 60), (2, 30), (3, 60)):
        for number in range(day + 1):
            days[number].write_csv(tmp_path / f"day{number}.csv")
        pl.concat(days[: day + 1]).write_csv(tmp_path / "all.csv")
        filled.clear()
        kept = ingest(config, tmp_path, tmp_path / "splits", cache=tmp_path / "cache")
        assert sum(filled) == expected
    assert 30 <= max(indexed) < 100  # of 120 rows
    (stamps := tmp_path / "splits/tables/events/pairs/stamps").write_bytes(stamps.read_bytes()[::-1])
    mended = ingest(config, tmp_path, tmp_path / "splits", cache=tmp_path / "cache")
    assert kept.digest("train") == mended.digest("train") == ingest(config, tmp_path, tmp_path / "new").digest("train")
