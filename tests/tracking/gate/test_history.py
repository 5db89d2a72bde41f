import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from mlflow import MlflowClient

from tests import kit
from widedeep.core.errors import InputError, WideDeepError
from widedeep.tracking import locks, registry
from widedeep.tracking.champions import ChampionChangedError, Change, change_champion, read_champions
from widedeep.tracking.model_uris import locate_model
from widedeep.tracking.run_queries import find_run
from widedeep.tracking.store import Store


class Killed(BaseException):
    pass


def crown(store, version, known=None):
    change = Change(action="promote", version=str(version), metric="auc", figures={"candidate": {"auc": version / 10}})
    return change_champion(store, "shop", change, known or read_champions(store, "shop"))


def story(store):
    return [(change.action, change.previous, change.version) for change in read_champions(store, "shop").changes]


def machines(shop, count):
    """Clones that share nothing but the store."""
    return [Store(shop.store.uri, shop.root.parent / f"clone {number}") for number in range(count)]


def test_rolling_back_twice_goes_back_two_champions(shop):
    kit.git(shop.root, "config", "user.name", "Ada")
    assert shop.run("history") == (0, "shop has no champion.")
    assert shop.run("rollback")[0] == 2
    for version in (1, 2, 3):
        crown(shop.store, version)

    assert shop.run("rollback", "--reason", "too slow")[0] == 0
    assert shop.aliases()["champion"] == "2"
    assert shop.run("rollback") == (0, "Version 1 is models:/shop@champion again. Version 2 needs --force to return.")
    status, printed = shop.run("rollback")
    assert (status, shop.aliases()["champion"]) == (2, "1")
    assert "no earlier champion" in printed

    history = shop.json("history")[1]
    assert [change["version"] for change in history["changes"]] == ["1", "2", "3", "2", "1"]
    first = history["changes"][3]
    assert (first["action"], first["author"], first["reason"]) == ("rollback", "Ada", "too slow")
    assert first["figures"] == {"candidate": {"auc": 0.2}}
    assert abs((datetime.now(UTC) - datetime.fromisoformat(first["time"])).total_seconds()) < 600
    assert "rollback 3 → 2 Ada auc 0.2 too slow" in shop.run("history")[1]

    crown(shop.store, 3)
    assert read_champions(shop.store, "shop").rolled_back().keys() == {"2"}
    assert read_champions(shop.store, "shop").predecessors() == ["1"]


@pytest.mark.parametrize("loss", ["deleted", "files gone"])
def test_a_rollback_passes_over_a_version_that_cannot_be_served(shop, loss):
    for version in (1, 2, 3):
        crown(shop.store, version)
    if loss == "deleted":
        shop.store.client.delete_model_version("shop", "2")
    else:
        shutil.rmtree(locate_model("models:/shop/2", shop.project).path.parent.parent)
    (shop.root / "conf/model/wide_deep.yaml").write_text("dropout: half-edited\n")
    status, printed = shop.run("rollback")
    assert (status, shop.aliases()["champion"]) == (0, "1")
    assert "passed over" in printed


def test_the_alias_is_the_truth(shop):
    crown(shop.store, 1)
    shop.crown(2)
    assert story(shop.store) == [("promote", None, "1"), ("outside", "1", "2")]
    crown(shop.store, 3)
    shop.store.client.delete_model_version("shop", "3")
    assert shop.run("rollback")[0] == 0
    assert story(shop.store)[1:] == [
        ("outside", "1", "2"),
        ("promote", "2", "3"),
        ("outside", "3", None),
        ("rollback", None, "2"),
    ]


@pytest.mark.parametrize(("writes", "champion"), [(0, "1"), (1, "1"), (2, "2")])
def test_a_kill_after_any_write_leaves_one_champion_and_a_true_history(shop, monkeypatch, writes, champion):
    crown(shop.store, 1)
    left = iter(range(writes))

    def mortal(write):
        def dying(*arguments):
            if next(left, None) is None:
                raise Killed
            write(*arguments)

        return dying

    with monkeypatch.context() as patch, pytest.raises(Killed):
        for method in ("set_registered_model_tag", "set_registered_model_alias"):
            patch.setattr(MlflowClient, method, mortal(getattr(MlflowClient, method)))
        crown(shop.store, 2)

    before = [("promote", None, "1"), ("promote", "1", "2")][: int(champion)]
    assert (shop.aliases()["champion"], story(shop.store)) == (champion, before)
    crown(shop.store, 3)
    assert story(shop.store) == [*before, ("promote", champion, "3")]


@pytest.mark.parametrize("where", ["one machine", "several machines", "after a kill"])
def test_of_promotions_at_once_exactly_one_wins(shop, monkeypatch, where):
    stores = [Store(shop.store.uri, shop.root) for _ in range(3)] if where == "one machine" else machines(shop, 3)
    if where == "after a kill":
        monkeypatch.setattr(locks, "LEASE_SECONDS", 3.0)
        assert registry.create_model(shop.store, registry.LOCK_PREFIX + locks.digest_of("shop"))
        assert registry.registered_names(shop.store) == ["shop"]
    known = read_champions(shop.store, "shop")

    def attempt(version):
        try:
            return crown(stores[version - 1], version, known).version
        except ChampionChangedError:
            return None

    with ThreadPoolExecutor(3) as pool:
        (winner,) = filter(None, pool.map(attempt, (1, 2, 3)))
    assert (shop.aliases()["champion"], story(shop.store)) == (winner, [("promote", None, winner)])
    assert [model.name for model in shop.store.client.search_registered_models()] == ["shop"]


def test_a_holder_that_outlives_its_lease_writes_nothing(shop, monkeypatch):
    monkeypatch.setattr(locks, "HOLD_SECONDS", 0.0)
    with pytest.raises(WideDeepError, match="too slowly"):
        crown(machines(shop, 1)[0], 1)
    assert story(shop.store) == []


def test_an_entry_of_the_first_format_gets_its_count_of_rows(shop):
    shop.crown(1)
    change = '{"action": "promote", "version": "1", "rows": "the 16,281 rows of its test split"}'
    entry = f'{{"format_version": 1, "change": {change}}}'
    shop.store.client.set_registered_model_tag("shop", "widedeep.champion.000001", entry)
    assert [change.row_count for change in read_champions(shop.store, "shop").changes] == [16_281]


def test_the_models_page_shows_a_table_and_no_entry_also_of_an_earlier_release(shop):
    client = shop.store.client
    for key, text in json.loads(
        (kit.REPOSITORY / "tests/compatibility/format_1/history_tags.json").read_text()
    ).items():
        client.set_registered_model_tag("shop", key, text)
    shop.crown(1)
    earlier = read_champions(shop.store, "shop").changes
    assert len(earlier) == 3
    crown(shop.store, 3)

    assert read_champions(shop.store, "shop").changes[:-1] == earlier
    model = client.get_registered_model("shop")
    assert [key for key in model.tags if not key.startswith("mlflow.")] == []
    assert "| rollback | 2 &#8594; 1 | Test | auc 0.80225 | The old one was better |" in model.description.replace(
        "&emsp;", " "
    )
    client.update_registered_model("shop", f"Ask Ada.\n\n{model.description}\n\nNot for minors.")
    crown(shop.store, 1)
    before, _, changes, after = client.get_registered_model("shop").description.split("\n\n")
    assert (before, after, changes.count("\n")) == ("Ask Ada.", "Not for minors.", 6) and "3 &#8594; 1" in changes
    client.update_registered_model("shop", "Ours")
    crown(shop.store, 2)
    assert client.get_registered_model("shop").description == "Ours"


def test_runs_are_marked_with_their_version_and_its_aliases_through_every_change(shop):
    client = shop.store.client
    runs = [version.run_id for version in registry.versions_of(shop.store, "shop")]

    def marks():
        found = [client.get_run(run) for run in runs]
        return [(run.info.run_name.partition(": ")[0], run.data.tags.get("widedeep.aliases")) for run in found]

    crown(shop.store, 1)
    assert client.get_run(runs[0]).info.run_name == "v1 @champion @challenger: first model"
    crown(shop.store, 2)
    assert marks() == [("v1 @challenger", "challenger"), ("v2 @champion", "champion"), ("v3", None)]
    registry.set_alias(shop.store, "shop", "challenger", "3")
    client.delete_model_version("shop", "2")
    assert shop.run("rollback")[0] == 0
    assert (marks()[0], marks()[2]) == (("v1 @champion", "champion"), ("v3 @challenger", "challenger"))
    assert not marks()[1][0].startswith("v2") and "widedeep.version" not in client.get_run(runs[1]).data.tags
    assert "v1 @champion: first model" in shop.run("runs")[1]
    assert find_run(shop.store, "first model", "shop").id == runs[0]


def test_a_damaged_entry_is_skipped_and_a_newer_one_refused(shop):
    for version in (1, 2, 3):
        crown(shop.store, version)
    shop.store.client.set_registered_model_tag("shop", "mlflow.widedeep.champion.000001", "edited by hand")
    assert "is damaged" in shop.run("rollback")[1]
    assert shop.aliases()["champion"] == "2"
    shop.store.client.set_registered_model_tag("shop", "widedeep.champion.000009", '{"format_version": 3}')
    with pytest.raises(InputError, match="Upgrade widedeep"):
        story(shop.store)


@pytest.mark.parametrize("command", ["promote", "rollback", "history"])
def test_without_a_project_or_a_store_nothing_is_created(tmp_path, capsys, command):
    assert kit.cli(tmp_path, command) == 2
    assert kit.cli(tmp_path, command, "--name", "shop") == 2
    assert "There is no store" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
