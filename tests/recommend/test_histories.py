"""The inputs that rows get from a log, the split by last events, and the items drawn and found for a user."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.linear_model import Ridge

from tests.recommend import logs
from widedeep.core.errors import InputError
from widedeep.data.ingest import ingest, ingest_frames
from widedeep.data.lookups.tables import Tables
from widedeep.data.splits.folder import SPLITS
from widedeep.recommend import candidates
from widedeep.recommend import index as indexing
from widedeep.recommend.habits import measure_habits
from widedeep.recommend.inputs import WINDOWS
from widedeep.recommend.lists import next_lists, training_events, validation_lists
from widedeep.recommend.lookup import EventLookup, event_lookup
from widedeep.recommend.negatives import Negatives
from widedeep.recommend.ranking import LIST, MISSED, UNSCORED
from widedeep.recommend.repeats import repeat_numbers
from widedeep.recommend.rules import simple_rules

ITEMS = pl.DataFrame({"item": list("abcdefghz"), "tags": ["x|y", "x", "y", "x|w", "w", "", "v", "v|x", "x|y"]})


def drawn_log(seed, rows=70, first=0, last=25):
    """Few users, items and times, so that there are ties and repeats."""
    random = np.random.default_rng(seed)
    columns = (
        random.choice(list("ABCDE"), rows),
        random.choice(list("abcdefgh"), rows),
        random.integers(first, last, rows),
    )
    return pl.DataFrame(dict(zip(["user", "item", "time"], columns, strict=True))).cast({"time": pl.Float64})


def frame(*events):
    return pl.DataFrame(events, {"user": pl.String, "item": pl.String, "time": pl.Float64}, orient="row")


def train_rows(splits):
    return splits.scan("train").collect()


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    config, splits = logs.ingested(tmp_path_factory.mktemp("log [1]?"), events := drawn_log(0), ITEMS)
    return events, splits, event_lookup(Tables(config, splits.folder))


@pytest.mark.parametrize(("seed", "steps", "decay"), [(0, 5, 0.6), (1, 10, 0.9), (2, 2, 0.6)])
def test_every_row_gets_what_a_loop_over_earlier_events_finds(seed, steps, decay, tmp_path, monkeypatch):
    monkeypatch.setattr(indexing, "_BATCH_ROWS", 16)
    events = drawn_log(seed)
    splits = logs.ingested(tmp_path, events, own={"steps": steps, "decay": decay})[1]
    for row in train_rows(splits).iter_rows(named=True):
        expected = logs.expected_inputs(events.rows(), row["user"], row["item"], row["time"], 3, steps, decay)
        assert row["history_items"] == expected.pop("history_items")
        assert {name: row[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(4))
def test_changing_later_events_never_changes_an_earlier_row(seed, small, tmp_path):
    events, splits, _ = small
    moment = np.random.default_rng(seed).integers(5, 22)
    later = drawn_log(seed + 10, 40, moment, 40).with_columns(pl.col("user").replace("A", "0"))
    kept = events.filter(pl.col("time") <= moment)  # rows of that very time can't see the new ones either
    changed = train_rows(logs.ingested(tmp_path, pl.concat([kept, later]), ITEMS)[1])
    assert_frame_equal(changed.head(kept.height), train_rows(splits).filter(pl.col("time") <= moment), check_exact=True)


@pytest.mark.parametrize("seed", range(3))
def test_later_events_never_change_an_earlier_querys_candidates(seed, small, tmp_path, monkeypatch):
    monkeypatch.setattr(candidates, "_MAX_PAIRS", 2 + 2 * seed)
    events, splits, lookup = small
    later = drawn_log(seed + 10, 200, 25, 40).with_columns(pl.col("item").replace({"a": "0", "b": "cc", "c": "z"}))
    longer = logs.ingested(tmp_path, pl.concat([events, later]), ITEMS)[1]
    queries = pl.DataFrame({"user": list("ABCDEF")}).join(pl.DataFrame({"time": range(26)}), how="cross")

    def found(folder):
        own = event_lookup(Tables(lookup.config, folder))
        histories, retriever = own.log.histories(queries), own.catalogue.retriever
        seen = own.log.seen(histories)
        rules = retriever.neighbours(histories), retriever.alike(histories), retriever.popular(histories, seen, 10)
        rules += retriever.recent(histories, seen, 10), retriever.own(histories, seen[:0], 10)
        lists = [(keys >> 32, keys & 0xFFFF, values) for keys, values in rules]
        lists += [retriever.candidates(histories, seen, count) for count in (2, 10)]
        return [pl.DataFrame([rows, own.log.items.gather(items), *rest]).rows() for rows, items, *rest in lists]

    before = found(splits.folder)
    assert all(before)
    assert found(longer.folder) == before


def test_events_of_one_time_dont_see_each_other(tmp_path):
    times = ["2026-01-01 10:00:00.2", "2026-01-01 10:00:00.200", "2026-01-01 10:00:00.9"]
    events = pl.DataFrame({"user": "A", "item": list("abc"), "time": times})
    types = {"time": "datetime", "history_items": "text_list"}
    assert train_rows(logs.ingested(tmp_path, events, types=types)[1])["history_items"].to_list() == [
        [],
        [],
        ["a", "b"],
    ]


def test_attributes_of_the_history_and_their_match(tmp_path):
    last = train_rows(logs.ingested(tmp_path, frame(("A", "a", 1), ("A", "c", 2), ("A", "b", 3)), ITEMS)[1]).row(
        2, named=True
    )
    x, y = np.log(9 / 5), np.log(9 / 3)  # five of nine items have x, and three have y
    assert last["history_tags"] == ["x", "y", "y"]
    assert last["history_last_match_tags"] == 0
    assert last["history_match_tags"] == pytest.approx(0.6 * x / np.hypot(x, y))


def test_with_a_label_histories_hold_the_positive_rows(tmp_path):
    events = frame(("A", "a", 1), ("A", "b", 2), ("B", "a", 2), ("A", "a", 3)).with_columns(
        y=pl.Series(["Yes", "no", "no", "yes"])
    )
    last = train_rows(logs.ingested(tmp_path, events, task="binary", label="y", positive="yes")[1]).row(3, named=True)
    assert (last["history_items"], last["history_user_rows"], last["history_item_rows"]) == (["a"], 2, 2)
    assert last["history_item_rate"] == pytest.approx(1 / 12)


@pytest.mark.parametrize(
    ("test", "expected"),
    [(0.05, {"train": "aaab", "validation": "bc", "test": "bcdd"}), (0, {"train": "aaabbc", "validation": "bcdd"})],
)
def test_each_users_last_events_are_held_out(test, expected, tmp_path):
    events = [("one", "a", 5), ("two", "a", 1), ("two", "b", 2), ("tie", "a", 1), ("tie", "b", 2), ("tie", "c", 3)]
    events += [("tie", "d", 4), ("tie", "d", 4)]
    events += [("three", "x", 1), ("three", "b", 2), ("three", "c", 3)]
    splits = logs.ingested(tmp_path, frame(*events), split={"by": "last", "validation": 0.05, "test": test})[1]
    found = {split: "".join(splits.scan(split).collect()["item"].sort()).removesuffix("x") for split in SPLITS}
    assert {split: items for split, items in found.items() if items} == expected


def test_given_test_rows_dont_count_among_the_last_events(tmp_path):
    config = logs.data_config(tmp_path, split={"by": "last", "validation": 0.05, "test": 0.05})
    events = frame(("A", "a", 1), ("A", "b", 2), ("A", "c", 3), ("B", "a", 2), ("B", "d", 3), ("C", "e", 2))
    splits = ingest_frames(config, tmp_path / "splits", [events], None, [frame(("A", "x", 4), ("C", "y", 1))])
    assert ["".join(splits.scan(split).collect()["item"].sort()) for split in SPLITS] == ["aabe", "cd", "xy"]


def test_an_event_without_its_user_is_a_bad_row(tmp_path):
    with pytest.raises(InputError, match="row 2, column 'user': an event needs this value"):
        logs.ingested(tmp_path, frame(("A", "a", 1), (None, "b", 2)))


def test_a_callers_events_extend_the_history_unless_the_log_has_them(small):
    events, _, lookup = small
    log, users = lookup.log, pl.DataFrame({"user": ["A", "new"]})
    own = [item for _, item in sorted((t, i) for u, i, t in events.rows() if u == "A")]
    brought = pl.concat([events, frame(("A", "z", 30), ("new", "b", None), ("new", "a", None), ("new", "?", None))])
    histories = log.histories(users, brought)
    assert log.items.gather(histories.items).to_list() == [*own[-2:], "z", "b", "a"]
    assert histories.counts.tolist() == [len(own) + 1, 2]
    assert log.items.gather(log.seen(histories) & 0xFFFF).to_list() == [*sorted({*own, "z"}), "a", "b"]


def changed(lookup, **settings):
    config = lookup.config.model_copy(update={"events": lookup.settings.model_copy(update=settings)})
    return event_lookup(Tables(config, lookup.folder.parent))


def test_brought_events_give_the_repeats_that_logged_ones_do(small):
    events, _, lookup = small
    log, items = lookup.log, np.arange(9)
    brought = events.filter(user="A").with_columns(user=pl.lit("new"))
    histories = log.histories(pl.DataFrame({"user": ["A", "new"]}), brought)
    logged, own = (repeat_numbers(log, histories, np.full(9, query), items) for query in (0, 1))
    assert np.isfinite(logged["repeat_due"]).any()
    np.testing.assert_equal(own, logged)


@pytest.mark.parametrize("repeats", [True, False])
@pytest.mark.parametrize(("user", "time"), [("A", 9.0), ("B", 30.0), ("nobody", 0.0)])
def test_negatives_are_drawn_as_often_as_their_chances_say(user, time, repeats, small, monkeypatch):
    monkeypatch.setitem(WINDOWS, "item_surge", (0.02, 5))
    log, attributes = changed(small[2], repeats=repeats).log, list(small[2].catalogue.attributes.values())
    histories = log.histories(pl.DataFrame({"user": [user], "time": [time]}))
    negatives, queries, items = Negatives(log, attributes, histories), np.zeros(9, np.int64), np.arange(9)
    chances = negatives.chances(queries, items, log.links(histories, queries, items))
    chances *= repeats | (log.repeats(histories, queries, items) == 0)
    drawn = np.bincount(negatives.draw(20_000, np.random.default_rng(0))[0], minlength=9)
    np.testing.assert_allclose(drawn / 20_000, chances / chances.sum(), atol=0.01)


def test_the_neighbours_baseline_is_the_rule(small, monkeypatch):
    events, _, lookup = small
    histories = lookup.log.histories(pl.DataFrame({"user": ["A"], "time": [12.0]}))
    expected = {item: logs.expected_inputs(events.rows(), "A", item, 12)["history_neighbours"] for item in "abcdefgh"}
    keys, values = lookup.catalogue.retriever.neighbours(histories)
    assert dict(zip(lookup.log.items.gather(keys), values, strict=True)) == pytest.approx(
        {k: v for k, v in expected.items() if v}
    )
    monkeypatch.setattr(candidates, "_MAX_PAIRS", 3)
    sampled = lookup.catalogue.retriever.neighbours(histories)
    assert 0 < len(sampled.keys) <= len(keys)
    assert (sampled.values <= values[np.searchsorted(keys, sampled.keys)] + 1e-9).all()


def test_of_too_many_pairs_the_commonest_and_then_the_latest_so_far_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr(candidates, "_MAX_PAIRS", 2)
    events = [(f"u{n}", item, 2 * n + step) for n, to in enumerate("bbcdeee") for step, item in enumerate(("a", to))]
    config, splits = logs.ingested(tmp_path, frame(("A", "a", 0), *events))
    lookup = event_lookup(Tables(config, splits.folder))
    keys = lookup.catalogue.retriever.neighbours(lookup.log.histories(frame(("A", None, 9), ("A", None, 14)))).keys
    assert lookup.log.items.gather(keys & 0xFFFF).to_list() == ["b", "d", "b", "e"]


def test_a_held_out_events_candidates_are_unseen_and_account_for_the_catalogue(tmp_path):
    events, items = logs.shop(60)
    events = events.with_columns(pl.col("time").dt.epoch("s"))
    config, splits = logs.ingested(tmp_path, events, items, split={"by": "last", "validation": 0, "test": 0.05})
    lookup = event_lookup(
        Tables(config.model_copy(update={"events": config.events.model_copy(update={"candidates": 10})}), splits.folder)
    )
    judged = validation_lists(lookup, splits.batches("test"), 1)
    assert 30 < judged.events.height < 60  # some last events are repeats
    lists = pl.concat(judged).partition_by(LIST, as_dict=True)
    for number, (user, item, time) in enumerate(judged.events.select("user", "item", "time").rows()):
        rows, seen = lists[number,], set(events.filter(pl.col("time") < time, user=user)["item"])
        assert Counter(rows["item"]).most_common(1)[0][1] == 1
        assert not seen & set(rows["item"])
        assert rows.filter(relevant=1)["item"].to_list() == [item]
        assert rows.height - rows[MISSED].sum() == 10
        assert rows.height + len(seen) + rows[UNSCORED][0] == items.height


def test_popularity_is_counted_up_to_each_querys_own_time(small):
    events, _, lookup = small
    times = [*range(26, -1, -1), 7]
    histories = lookup.log.histories(pl.DataFrame({"user": "nobody", "time": times}))
    keys = lookup.catalogue.retriever.popular(histories, np.zeros(0, np.int64), 3).top(3).keys
    counts = [Counter(events.filter(pl.col("time") < time)["item"]) for time in times]
    expected = [item for own in counts for item in sorted(ITEMS["item"], key=lambda item: -own[item])[:3]]
    assert lookup.log.items.gather(keys & 0xFFFF).to_list() == expected


def test_a_test_list_is_asked_for_at_the_end_of_a_log_without_the_held_out_rows(tmp_path):
    earlier = frame(("A", "a", 1), ("B", "b", 2), ("B", "c", 3), ("C", "a", 8), ("C", "d", 9))
    held = frame(("A", "a", 4), ("A", "b", 4), ("A", "x", 4), ("A", "y", 4), ("A", "c", 5), ("B", "b", 5))
    held = pl.concat([held, frame(("B", "d", 6), *(("new", item, 10 + n) for n, item in enumerate("abcd")))])
    config, splits = logs.ingested(tmp_path, pl.concat([earlier, held]))
    lookup, rows = event_lookup(Tables(config, splits.folder)), held.with_columns(relevant=1.0)
    for repeats, expected in ((True, {"A": "abxy", "B": "b"}), (False, {"A": "bxy", "B": "d"})):
        lists = next_lists(changed(lookup, repeats=repeats), rows)
        assert {user: "".join(own["item"]) for (user,), own in lists.events.group_by("user")} == expected
        assert (lists.is_live, lists.brought.height) == (False, 0)
        of_a = pl.concat(lists).filter(user="A")
        assert (of_a["relevant"].sum(), of_a[MISSED].sum()) == (len(expected["A"]), 2)  # x and y aren't known yet
        # C's events came after A's next visit, and `recommend` would know them.
        counts = dict(of_a.filter(pl.col(MISSED) == 0).select("item", "history_item_events").rows())
        assert counts == {"b": 1, "c": 1, "d": 1} | ({"a": 2} if repeats else {})
    with pytest.raises(InputError, match="all of the log's events"):
        next_lists(lookup, pl.concat([earlier, held]))


@pytest.mark.parametrize(("known", "asked_for"), [(20, True), (3, False)])
def test_a_live_list_is_for_any_visit_and_has_the_users_earlier_ones(known, asked_for, tmp_path):
    """They are the only ones where under a tenth of the users are known, as in a log of sessions."""
    earlier = frame(*((f"u{n}", "z", 1) for n in range(known)))
    held = frame(*((f"u{n}", item, 10 + step) for n in range(40) for step, item in enumerate("abc")))
    config, splits = logs.ingested(tmp_path, pl.concat([earlier, held]), own={"factors": 0})
    lists = next_lists(event_lookup(Tables(config, splits.folder)), held.with_columns(relevant=1.0), live=asked_for)
    assert (lists.is_live, len(lists), set(lists.events["item"])) == (True, 40, set("abc"))
    for user, item in lists.events.select("user", "item").rows():
        assert "".join(lists.brought.filter(user=user)["item"]) == "abc"[: "abc".index(item)]


def test_a_very_active_user_gets_a_small_share_of_training_and_validation(tmp_path):
    random = np.random.default_rng(0)
    users = ["bot"] * 1000 + [f"u{n}" for n in range(200)] * 5
    events = pl.DataFrame({"user": users, "item": random.integers(3000, size=2000), "time": random.permutation(2000)})
    own = {"trained": 300, "judged": 100, "factors": 0}
    config, splits = logs.ingested(tmp_path, events.cast({"item": pl.String}), own=own)
    lookup, rows = event_lookup(Tables(config, splits.folder)), train_rows(splits)
    chosen = rows.filter(training_events(lookup.log, rows.iter_slices(700)))
    assert (chosen.height, chosen["history_repeats"].sum()) == (300, 0)
    assert (chosen["user"] == "bot").mean() < 0.2
    assert chosen["time"].mean() > 1300
    assert (validation_lists(lookup, [rows], 1).events["user"] == "bot").mean() < 0.05


def test_vectors_tell_what_goes_together_from_earlier_events_alone(tmp_path, monkeypatch):
    """Users keep to one of four groups of 25 items."""
    random = np.random.default_rng(0)
    events = frame(*((f"u{n // 4}", f"{n // 4 % 4}-{random.integers(25)}", n) for n in range(700)))
    config, splits = logs.ingested(tmp_path, events, own={"factors": 4})
    (other := tmp_path / "other").mkdir()
    later = events.tail(250).with_columns(item="0" + pl.col("item").reverse())
    changed_rows = train_rows(logs.ingested(other, pl.concat([events.head(450), later]), own={"factors": 4})[1])
    assert_frame_equal(changed_rows.head(450), train_rows(splits).head(450), check_exact=True)
    assert changed_rows["history_affinity"].head(450).count() > 100

    lookup = event_lookup(Tables(config, splits.folder))
    histories = lookup.log.histories(pl.DataFrame({"user": ["u0", "u1"]}))
    keys = lookup.catalogue.retriever.learned(histories, lookup.log.seen(histories), 15).keys
    assert [name[0] for name in lookup.log.items.gather(keys & 0xFFFF)] == ["0"] * 15 + ["1"] * 15

    monkeypatch.setattr("widedeep.recommend.vectors._SEARCHED_ITEMS", 30)  # the rarer ones still have their vectors
    lookup = event_lookup(Tables(config, splits.folder))
    keys = lookup.catalogue.retriever.learned(histories, keys[:0], 100).keys
    counts = Counter(events["item"])
    assert min(counts[item] for item in lookup.log.items.gather(keys & 0xFFFF)) >= sorted(counts.values())[-32]
    assert lookup.fill(events.with_columns(time=1000.0))["history_affinity"].null_count() < 5


def test_the_favourites_and_ease_are_what_they_say(small):
    events, _, lookup = small
    rules, log = simple_rules(changed(lookup, repeats=True)), lookup.log
    histories, nothing = log.histories(pl.DataFrame({"user": ["A"]})), np.zeros(0, np.int64)
    own, overall = Counter(events.filter(user="A")["item"]), Counter(events["item"])
    best = log.items.gather(rules["favourites"](histories, nothing, 9).top(9).keys).to_list()
    assert best == sorted(own, key=lambda item: (-own[item], -overall[item], item))

    had = np.array([[events.filter(user=user, item=item).height > 0 for item in "abcdefgh"] for user in "ABCDE"])
    ridge = Ridge(300, fit_intercept=False).fit(had[:, 1:], had[:, 0])  # the first item from the others
    np.testing.assert_allclose(rules["ease"].weights[:, 0], [0, *ridge.coef_], atol=1e-6)


@pytest.mark.parametrize(("back", "decay"), [(1, 0.5), (5, 0.9)])
def test_the_decay_follows_how_far_back_an_event_depends(back, decay):
    """Each user goes through `back` chains of items in turn."""
    random, rows = np.random.default_rng(0), []
    for user in range(400):
        items = list(random.integers(300, size=back))
        for _ in range(14):
            items.append((items[-back] * 7 + 1) % 300 if random.random() < 0.6 else random.integers(300))
        rows += [(f"u{user}", f"i{item}", time) for time, item in enumerate(items)]
    assert measure_habits(frame(*rows)).decay == decay


def test_habits_count_a_baskets_copies_as_one_event():
    baskets = [("A", item, 1) for item in "aabcd"] + [("A", item, 2) for item in "abxy"]
    assert measure_habits(frame(*baskets)) == (0.25, 4, 2, round(0.8**0.25, 3))


def test_a_robots_repeats_do_not_decide_for_everyone():
    people = [(f"u{user}", item, time) for user in range(200) for time, item in enumerate("abc")]
    habits = measure_habits(frame(*people, *(("robot", "a", time) for time in range(5000))))
    assert (habits.repeat_share, habits.user_visits) == (pytest.approx(2 / 603), 3)


def test_a_further_day_leaves_the_earlier_days_rows_alone_and_a_late_file_redoes_those_after_it(tmp_path, monkeypatch):
    split = {"by": "time", "column": "time", "validation": 0, "test": 0}
    config, filled, fill = logs.data_config(tmp_path, files="day*.csv", split=split), [], EventLookup.fill
    monkeypatch.setattr(EventLookup, "fill", lambda self, rows: filled.append(rows.height) or fill(self, rows))
    for day, expected in ((0, [20]), (2, [22]), (3, [23]), (1, [21, 22, 23])):
        drawn_log(day, 20 + day, 10 * day, 10 * day + 10).write_csv(tmp_path / f"day{day}.csv")
        filled.clear()
        kept = ingest(config, tmp_path, tmp_path / "splits", cache=tmp_path / "cache")
        assert filled == expected
        if day in (3, 1):
            assert_frame_equal(train_rows(kept), train_rows(ingest(config, tmp_path, tmp_path / "afresh")))
