"""A grocery's log: orders whose lines have own times, views before purchases, items that go together, and stock."""

import json
import shutil
import weakref
from collections import Counter

import numpy as np
import polars as pl
import pytest

from tests import kit
from tests.recommend import logs
from tests.workflows.serve.serving import client_of
from widedeep.core.config.project import Project
from widedeep.data.lookups.tables import Tables
from widedeep.recommend.baskets import cart_numbers, cart_offsets, drawn_carts
from widedeep.recommend.conditions import Meeting
from widedeep.recommend.lookup import event_lookup
from widedeep.recommend.negatives import Negatives
from widedeep.recommend.similar import similar_items
from widedeep.serving.folder import ModelFolder
from widedeep.workflows.serve.follower import Follower

OWN = {"order": "order", "baskets": True, "kind": "kind", "kinds": ["buy", "view"]}


def lookup_of(folder, *events):
    rows = pl.DataFrame(events, ["user", "item", "time", "order", "kind"], orient="row")
    config, splits = logs.ingested(folder, rows, own=OWN)
    return event_lookup(Tables(config, splits.folder)), splits.scan("train").collect()


def test_an_orders_lines_count_as_of_its_last_and_kinds_stay_apart(tmp_path):
    first = [("A", "a", 1, "o1", "buy"), ("A", "b", 3, "o1", "BUY"), ("B", "a", 2, "o1", "buy")]
    later = [("A", "c", 4, None, "view"), ("A", "c", 5, None, "view"), ("A", "a", 6, None, "wish")]
    lookup, rows = lookup_of(tmp_path, *first, *later, ("A", "c", 7, "o2", "buy"), ("A", "a", 8, "o2", "buy"))
    assert rows["history_items"].to_list() == [[], [], [], list("ab"), list("abc"), list("bcc"), *[list("cca")] * 2]
    assert rows["history_item_events"].head(3).to_list() == [0, 0, 0]
    c, a = rows.tail(2).rows(named=True)
    assert (c["history_repeats"], c["history_age_as_view"], c["history_item_target_rate"]) == (0, 1, 0)
    assert c["history_recent_as_view"] == pytest.approx(0.85 + 0.85**2)
    assert (a["history_repeats"], a["history_repeat_age"], a["history_age_as_view"]) == (1, 3, None)

    log, cart = lookup.log, pl.DataFrame({"user": "B", "item": ["a", "c"], "kind": [None, "view"]})
    histories = log.histories(pl.DataFrame({"user": ["B"]}), cart)
    assert (histories.cart.tolist(), histories.items.tolist()) == ([0], [0, 2, 0])
    assert log.hidden(histories).tolist() == [0]  # a view hides nothing
    found = cart_numbers(log, histories, np.zeros(3, np.int64), np.arange(3))
    np.testing.assert_allclose(found["together"], [0, 100 / 7, 100 / 7])  # a has four events, b one and c three
    np.testing.assert_allclose(found["together_lift"], [0, 100 / 28**0.5, 100 / 42**0.5])

    histories = log.histories(pl.DataFrame({"user": ["A"], "time": [7.0]}))
    negatives, queries, items = Negatives(log, [], histories), np.zeros(3, np.int64), np.arange(3)
    assert set(negatives.draw(50, np.random.default_rng(0))[0]) == {2}  # A has bought the others
    assert negatives.chances(queries, items, log.links(histories, queries, items))[2] > 0.5 * 2 / 5


@pytest.mark.parametrize(
    ("brought", "added"),
    [
        ([("a", "o1", "buy"), ("b", None, "buy"), ("c", None, "view")], []),
        ([("a", "o2", "buy"), ("b", "o1", "buy")], [0]),
        ([("a", None, "buy"), ("a", None, "buy"), ("b", None, "buy")], [0]),
        ([("c", None, "wish"), ("c", None, "buy")], [2, 2]),
    ],
)
def test_a_second_order_on_the_logs_last_day_is_not_taken_for_the_first(brought, added, tmp_path):
    logged = [("A", "a", 1, "o1", "buy"), ("A", "b", 1, "o1", "buy"), ("A", "c", 1, None, "view")]
    rows = pl.DataFrame(brought, dict.fromkeys(["item", "order", "kind"], pl.String), orient="row")
    rows = rows.with_columns(user=pl.lit("A"), time=1.0)
    histories = lookup_of(tmp_path, *logged)[0].log.histories(pl.DataFrame({"user": ["A"]}), rows)
    assert (histories.brought.keys.tolist(), histories.counts.tolist()) == (added, [3 + len(added)])
    assert histories.visits.tolist() == [1]  # as if the log had them all


def test_a_large_basket_makes_few_pairs_and_a_drawn_cart_never_has_its_own_item(tmp_path):
    bought = [("A", f"i{n:03}", 1, "o1", "buy") for n in range(200)]
    log = lookup_of(tmp_path, *bought, ("A", "seen", 1, "o1", "view"), ("A", "later", 2, "o2", "buy"))[0].log
    assert max(Counter(log.baskets.keys >> 32).values()) == 20
    items = np.tile(np.arange(200), 5)
    carts = drawn_carts(log, 0 * items, 0 * items, items, np.random.default_rng(0))
    assert 200 < len(np.unique(carts >> 32)) < 400
    assert (carts & 0xFFFF).max() < 200 and (items[carts >> 32] != carts & 0xFFFF).all()


def test_a_cart_lifts_what_it_was_with_more_often_than_by_chance(tmp_path):
    baskets = ["ab"] * 10 + ["cd"] * 29 + ["ac"]
    log = lookup_of(tmp_path, *((f"u{n}", item, n, "o", "buy") for n, own in enumerate(baskets) for item in own))[0].log
    histories = log.histories(pl.DataFrame({"user": ["new", "u1"]}), pl.DataFrame({"user": ["new"], "item": ["a"]}))
    offsets = cart_offsets(log, histories, np.array([0, 0, 0, 1]), np.array([1, 2, 3, 1]))
    np.testing.assert_allclose(offsets, [10 / 14 * np.log((10 + 5) / (11 * 10 / 80 + 5)), 0, 0, 0])


def grocery(users=150, seed=0):
    """Each user has three staples. An item of 20 to 39 always comes with the one 20 on. Views lead to purchases."""
    random, rows = np.random.default_rng(seed), []
    for user in range(users):
        staples = random.choice(20, 3, replace=False)
        for order, time in enumerate(np.sort(random.choice(1000, 6, replace=False)) * 100):
            pair, viewed = random.integers(20, 40), random.integers(60, 100)
            items = [*staples[random.random(3) < 0.8], *[pair, pair + 20] * (random.random() < 0.6)]
            items += [viewed] * (random.random() < 0.6)
            rows.append((f"u{user}", f"i{viewed}", time, None, "view"))
            rows += [(f"u{user}", f"i{i}", time + 1 + n, f"{user}-{order}", "purchase") for n, i in enumerate(items)]
    listed = [(f"i{n}", ["food", "pet", "home"][n // 40], n % 4 + 0.5, n != 7, "here") for n in range(110)]
    return (
        pl.DataFrame(rows, ["user", "item", "time", "order", "kind"], orient="row"),
        pl.DataFrame(listed, ["item", "category", "price", "in_stock", "store"], orient="row"),
    )


EVENTS, ITEMS = grocery()


@pytest.fixture(scope="module")
def grocer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("baskets")
    EVENTS.write_csv(folder / "events.csv")
    ITEMS.write_csv(folder / "items.csv")
    roles = "--user user --item item --time time --order ORDER --event-kind kind --join items.csv --drop in_stock"
    small = "-S data.events.candidates=30 -S data.events.judged=200 -S training.threads=1 -S data.split.refit=false"
    assert kit.cli(folder, "init", "grocer", "--data", "events.csv", *roles.split(), *small.split()) == 0
    kit.run_stages(folder / "grocer", kit.STAGES[:-1])
    return folder / "grocer"


@pytest.fixture(scope="module")
def client(grocer):
    with client_of(Follower(str(grocer / "model"), Project.at(grocer))) as client:
        yield client


def listed(client, **body):
    answer = client.post("/recommend", json=body)
    assert answer.status_code == 200, answer.text
    return pl.DataFrame(answer.json()["recommendations"], ["user", "rank", "item", "score"])


def test_staples_come_first_and_the_report_shows_the_favourites(grocer, client):
    own = EVENTS.filter(kind="purchase").group_by("user", "item").len().filter(pl.col("len") > 3)
    top = listed(client, users=own["user"].unique().to_list(), k=4)
    assert own.join(top, on=["user", "item"]).height > 0.95 * own.height
    assert listed(client, user="u1", include_seen=False).join(own, on=["user", "item"]).is_empty()
    reported = json.loads((grocer / "reports/metrics.json").read_text())["test"]
    assert min(reported["ndcg_at_10"], reported["favourites/ndcg_at_10"]) > 2 * reported["popularity/ndcg_at_10"]
    assert reported["ranked_events"] > 2 * reported["ranked_users"]


def test_a_cart_shows_what_goes_with_it_and_a_view_is_no_purchase(client):
    users = [f"u{n}" for n in range(100)]
    top = listed(client, users=users, k=4, events=[{"user": user, "item": "i25"} for user in users])
    assert (top.filter(item="i45").height > 95, top.filter(item="i25").height) == (True, 0)
    assert top.filter(item="i45", rank=1).height > 70  # even above the user's staples
    assert listed(client, users=users, k=4).filter(item="i45").height < 20

    views = [{"user": user, "item": "i77", "kind": "View"} for user in users]
    assert listed(client, users=users, k=5, events=views).filter(item="i77").height > 95
    answer = client.post("/recommend", json={"user": "u1", "events": [{"item": "i77", "kind": "veiw"}]})
    assert "'veiw' is no kind of event. Give one of purchase, view" in answer.json()["message"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--event-kind order", "kinds of event need 2 to 10"),
        ("--event-kind kind -S data.events.kinds=[viwe]", "No event is of the kind 'viwe'"),
        ("--order user", "must be different columns"),
    ],
)
def test_init_names_what_is_wrong_with_orders_and_kinds(arguments, words, tmp_path, capsys):
    EVENTS.head(300).write_csv(tmp_path / "events.csv")
    command = f"init new --data events.csv --user user --item item --time time {arguments}"
    assert kit.cli(tmp_path, *command.split()) == 2
    assert words in capsys.readouterr().err


@pytest.mark.parametrize("time", [None, 50_000])
@pytest.mark.parametrize(
    ("where", "condition"),
    [
        ("in_stock and category = 'food'", pl.col("in_stock") & (pl.col("category") == "food")),
        ("not in_stock or Price * 2 between 6 and 8 -- a note", ~pl.col("in_stock") | (pl.col("price") == 3.5)),
        ("item like 'i10_' and store in ('here')", pl.col("item").str.contains("^i10.$")),  # which have no events
        ("price < 0", pl.col("price") < 0),
    ],
)
def test_a_list_has_k_items_whenever_k_qualify(where, condition, time, client):
    excluded = ["i3", "i101", "unknown"]
    qualifying = set(ITEMS.filter(condition)["item"]) - set(excluded)
    for k in (8, 200):
        top = listed(client, user={"user": "u1", "time": time}, where=where, exclude=excluded, k=k)["item"]
        assert len(top) == min(k, len(qualifying)) and set(top) <= qualifying


@pytest.mark.parametrize(
    "where", ["item not like '%7'", "item like '%7'", "item like '%77'", "item in ('i1', 'i1999')"]
)
def test_a_condition_is_tested_on_few_items_and_gives_what_its_list_of_items_does(where, tmp_path, monkeypatch):
    monkeypatch.setattr("widedeep.recommend.candidates._USUAL_ITEMS", 20)
    items = pl.DataFrame({"item": [f"i{n}" for n in range(4000)], "tags": [f"t{n % 900}" for n in range(4000)]})
    config, splits = logs.ingested(tmp_path, EVENTS.head(300).select("user", "item", "time"), items)
    lookup, tested, test = event_lookup(Tables(config, splits.folder)), [], Meeting.__init__
    counted = lambda own: lambda codes: tested.append(4000 if codes is None else len(codes)) or own(codes)  # noqa: E731
    monkeypatch.setattr(Meeting, "__init__", lambda self, count, own: test(self, count, counted(own)))
    catalogue, histories = lookup.catalogue, lookup.log.histories(pl.DataFrame({"user": ["u1"]}))
    only = items.sql(f"SELECT item FROM self WHERE {where}")["item"]
    lazy, listed = (
        catalogue.retriever.candidates(histories, histories.cart, 10, allowed)[1].tolist()
        for allowed in (catalogue.allowed(where), catalogue.allowed(None, only))
    )
    assert lazy == listed and len(lazy) == min(10, len(only))
    assert sum(tested) < 500 or len(only) < 50


def test_a_long_list_of_items_is_a_filter(client):
    items = [f"i{n}" for n in range(95, 100_100)]
    assert set(listed(client, user="u1", items=items, k=50)["item"]) == set(items[:15])


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ("catgory = 'pet'", "no column 'catgory'. Did you mean 'category'?"),
        ("price <", "syntax error"),
        ("category", "Could not convert"),
        ("item in (select item from items)", "it has a subquery"),
        ("true from items", "one expression"),
        ("true; select 1", "one expression"),
        ("current_setting('threads') > 0", "can't use current_setting"),
        ("length(repeat(item, 9)) > 0", "can't use repeat"),
        ("history_items is null", "no column"),
    ],
)
def test_a_condition_reads_only_the_items_table(where, words, client):
    answer = client.post("/recommend", json={"user": "u1", "where": where})
    assert (answer.status_code, words in answer.json()["message"]) == (400, True), answer.text


def test_similar_items_by_baskets_and_by_attributes_alone(grocer, client, tmp_path, capsys):
    assert kit.cli(grocer, "similar", "model", "-k", 3, "-o", tmp_path / "all.parquet") == 0
    found = pl.read_parquet(tmp_path / "all.parquet")
    assert found.columns == ["item", "rank", "similar", "score"]
    assert found["rank"].to_list() == [1, 2, 3] * ITEMS.height
    assert found["score"].is_between(0, 1).all() and (found["item"] != found["similar"]).all()
    body = {"items": [f"i{n}" for n in range(20, 40)], "k": 1, "where": "category != 'food'"}
    partners = client.post("/similar", json=body).json()["similar"]
    assert [row["similar"] for row in partners] == [f"i{n}" for n in range(40, 60)]

    asked = [{"item": "new", "category": "pet"}, {"item": "i105"}, {"item": "gone"}]
    answer = client.post("/similar", json={"items": asked, "k": 2, "where": "price > 1", "exclude": ["i41"]}).json()
    served = pl.DataFrame(answer["similar"])
    matched = served.join(ITEMS, left_on="similar", right_on="item", maintain_order="left")
    assert matched["category"].to_list() == ["pet", "pet", "home", "home"] and (matched["price"] > 1).all()
    assert (served["score"].to_list(), answer["unknown_items"]) == (pytest.approx([1 / 3] * 4), ["gone"])

    pl.DataFrame(asked).write_csv(tmp_path / "items.csv")
    (tmp_path / "not.csv").write_text("item\ni41\n")
    options = "--items", tmp_path / "items.csv", "--exclude", tmp_path / "not.csv", "--where", "price > 1"
    assert kit.cli(grocer, "similar", "model", "-k", 2, *options, "-o", tmp_path / "some.parquet") == 0
    assert "1 of 3 items get no list" in capsys.readouterr().err
    assert pl.read_parquet(tmp_path / "some.parquet")["similar"].equals(served["similar"])
    assert kit.cli(grocer, "recommend", "model", "-k", 2, *options[2:], "-o", tmp_path / "top.parquet") == 0
    assert (pl.read_parquet(tmp_path / "top.parquet").join(ITEMS, on="item")["price"] > 1).sum() == 300


def test_a_common_attribute_brings_its_most_popular_items(grocer, monkeypatch):
    monkeypatch.setattr("widedeep.recommend.candidates._MAX_ALIKE", 5)
    monkeypatch.setattr("widedeep.recommend.candidates._POPULAR_ALIKE", 3)
    lookup = event_lookup(ModelFolder(grocer / "model").tables)
    cart = pl.DataFrame({"user": ["new"], "item": ["i105"]})
    keys = lookup.catalogue.retriever.popular_alike(lookup.log.histories(cart, cart)).keys
    counts = Counter(EVENTS.join(ITEMS, on="item").filter(category="home")["item"])
    assert sorted(counts[item] for item in lookup.log.items.gather(keys)) == sorted(counts.values())[-3:]


@pytest.mark.parametrize(("where", "k", "count"), [(None, 100, 100), ("item like '%99'", 10, 4)])
def test_similar_items_come_from_all_that_share_a_common_value(where, k, count, tmp_path):
    items = pl.DataFrame({"item": [f"i{n:03}" for n in range(800)], "tags": [f"t{n // 400}" for n in range(800)]})
    config, splits = logs.ingested(tmp_path, pl.DataFrame({"user": "u", "item": ["i000", "i001"], "time": 1}), items)
    lookup = event_lookup(Tables(config, splits.folder))
    allowed = lookup.catalogue.allowed(where and f"{where} or item < 'i400'")
    found = pl.concat(similar_items(lookup, pl.DataFrame({"item": ["i700"]}), k, allowed))["similar"]
    assert len(found) == count and (found >= "i400").all()


@pytest.mark.parametrize("name", ["events", "items"])
def test_a_last_line_without_a_break_counts_once_its_file_is_at_rest(name, grocer, tmp_path, monkeypatch):
    root = shutil.copytree(grocer, tmp_path / "grocer")
    follower, path = Follower(str(root / "model"), Project.at(root)), root / f"data/raw/{name}.csv"
    line = {"events": "u1,{},100000,,view", "items": "{},pet,1.5,true,here"}[name]
    text = path.read_text() + line.format("first") + "\n" + line.format("last")
    path.unlink()
    path.write_text(text)

    def new_items():
        follower.check_tables()
        follower.check_tables()
        return {"first", "last"} & set(event_lookup(follower.served.predictor.tables).log.items)

    assert not new_items() and "ends within a line" in follower.problem
    with monkeypatch.context() as later:  # a writer with a buffer never leaves its file at the end of a line
        later.setattr("widedeep.workflows.serve.follower._LONGEST_WAIT", 0)
        assert new_items() == ({"first"} if name == "events" else {"first", "last"})
    monkeypatch.setattr("widedeep.data.lookups.growth.REST_SECONDS", 0)
    assert new_items() == {"first", "last"} and not follower.problem


def test_a_running_server_takes_in_new_events_items_and_stock(grocer, tmp_path, monkeypatch):
    monkeypatch.setattr("widedeep.workflows.serve.follower.POLL_SECONDS", 1000)
    root = shutil.copytree(grocer, tmp_path / "grocer")
    follower = Follower(str(root / "model"), Project.at(root))
    late = [(f"n{n}", item, 100_000 + n, str(n), "purchase") for n in range(30) for item in ("i100", "new")]
    tables = {
        "events": pl.concat([EVENTS, pl.DataFrame(late, EVENTS.schema, orient="row")]),
        "items": pl.concat([ITEMS, ITEMS.tail(1).with_columns(item=pl.lit("new"))]).with_columns(
            in_stock=pl.col("item") == "new"
        ),
    }
    whole, asked = tables["events"].write_csv(), {"users": ["u1", "n1", "nobody"], "k": 30}

    def change(name, text):
        (path := root / f"data/raw/{name}.csv").unlink()
        path.write_text(text)
        follower.check_tables()
        follower.check_tables()  # once the files have come to rest

    with client_of(follower) as client:
        old = listed(client, **asked)
        for text, words in (
            (EVENTS.head(1000).write_csv(), "has shrunk"),
            (whole[:-5], "ends within a line"),
            (whole + "u1,i1,soon,,view\n", "'soon'"),
        ):
            change("events", text)
            assert words in follower.problem and listed(client, **asked).equals(old)
        for name, table in tables.items():
            change(name, table.write_csv())
        assert client.post("/similar", json={"item": "i100"}).json()["similar"][0]["similar"] == "new"
        assert listed(client, user="u1", where="in_stock")["item"].to_list() == ["new"]
        replaced = weakref.ref(event_lookup(follower.served.predictor.tables).log)
        change("events", whole + "nobody,a,100051,,purchase\n")
        updated = listed(client, **asked)
        assert not event_lookup(follower.served.predictor.tables).path.exists()  # no index was written for it
        assert replaced() is None  # without waiting for the garbage collector
    with client_of(Follower(str(root / "model"), Project.at(root))) as client:
        assert listed(client, **asked).equals(updated) and not updated.equals(old) and not follower.problem
