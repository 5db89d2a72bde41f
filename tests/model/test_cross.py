import numpy as np
import polars as pl
import pytest

from tests import kit
from tests.model.test_model_fn import assembled, batch
from widedeep.model.spec import Mode

NUMBERS = {"x": "number", "z": "number"}


@pytest.mark.parametrize("rank", [None, 2])
def test_the_logits_follow_the_papers_formula(rank):
    deep = {"a": {"as": "embedding", "dimension": 3}, "b": {"as": "value"}}
    assembly, random = assembled(deep, sides=["cross"], cross_layers=3, cross_rank=rank), np.random.default_rng(0)
    state = {name: random.normal(size=v.shape).astype(np.float32) for name, v in assembly.network.variables().items()}
    assembly.assign(state)

    first = crossed = np.append(state["deep/table_3"][1], 2.0)
    for index in range(3):
        matrix = state[f"cross/layer_{index}/kernel"]
        matrix = state[f"cross/projection_{index}/kernel"] @ matrix if rank else matrix
        assert np.linalg.matrix_rank(matrix, tol=1e-4) == (rank or 4)
        crossed = first * (crossed @ matrix + state[f"cross/layer_{index}/bias"]) + crossed
    expected = crossed @ state["cross/logits/kernel"] + state["cross/logits/bias"]
    found = assembly(batch(assembly), None, Mode.PREDICT).predictions["logits"]
    assert found.numpy()[0] == pytest.approx(expected, rel=1e-4)


def test_it_learns_a_product_and_starts_afresh_when_its_inputs_change(tmp_path, capsys):
    x, z = np.random.default_rng(0).normal(size=(2, 2000))
    rows = pl.DataFrame({"id": range(2000), "x": x, "z": z, "y": x * z})

    def config(*names, **changes):
        columns = {name: {"kind": "numeric", "source": source} for name, source in zip(names, NUMBERS, strict=True)}
        return kit.config(
            data__types=NUMBERS,
            data__label="y",
            data__task="regression",
            features={"columns": columns, "deep": {name: {"as": "value"} for name in names}},
            model={"sides": "cross", "cross_layers": 1, "deep_optimizer": {"name": "adam", "learning_rate": 0.05}},
            **changes,
        )

    parent = kit.fit(tmp_path / "parent", config("x", "z"), rows, export=False)
    assert parent.record.history.best.metrics["rmse"] < 0.05  # no sum of the two gets below 1
    swapped = config("zz", "z", training__warm_start="parent", training__max_steps=0)
    kit.fit(tmp_path / "child", swapped, rows, parent=parent, export=False)
    assert "the cross tower, as its inputs changed" in capsys.readouterr().err
