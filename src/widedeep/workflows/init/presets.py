"""How much time a model may take: `quick`, `balanced` or `best`, and the network and training that follow from it.

docs/benchmarks.md compares the presets with CatBoost.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from widedeep.core.errors import InputError, suggest

PRESETS = ("quick", "balanced", "best")
TINY_ROWS, SMALL_ROWS, _LARGE_ROWS = 500, 5000, 1_000_000
# Below that many rows: the most epochs, and the validations to wait for a new best.
_STOPPING = ((SMALL_ROWS, 200, 15), (50_000, 80, 8), (_LARGE_ROWS, 30, 4), (math.inf, 5, 4))
# Below that many rows, that many members. The more rows, the less two members disagree, and the more each costs.
_MEMBERS = {
    "balanced": ((20_000, 8), (100_000, 5)),
    "best": ((SMALL_ROWS, 16), (100_000, 8), (500_000, 5)),
    "quick": (),
}
_VALIDATIONS, _PATIENCE = 15, 4
_MEMBERS_BESIDE_TREES = 5  # for `balanced`: the mix halves the networks' noise, so more of them gain little
# Below that many rows, the most trees. They may take about as long to score as the networks beside them.
_TREES = ((20_000, 1000), (math.inf, 700))
_TREES_BESIDE_ONE_NETWORK = 300
_MANY_ROWS = 100_000
_ROWS_A_LEAF, _MOST_LEAVES = 1200, 160  # from that many rows on
_LONG_STEP, _LONGEST_STEP = 0.12, 0.3


@dataclass(frozen=True)
class Preset:
    name: str
    rows: int
    suits_trees: bool = True
    by_time: bool = False  # whether the newest rows are for validation
    of_ids: bool = False  # whether most inputs are ids
    outputs: int = 1  # which share the trees

    def __post_init__(self) -> None:
        if self.name not in PRESETS:
            raise InputError(f"There is no preset {self.name!r}. {suggest(self.name, PRESETS)}")

    @property
    def has_trees(self) -> bool:
        """On a tiny table, the held-out rows are too few to choose their rounds and their weight."""
        return self.suits_trees and self.rows >= TINY_ROWS

    @property
    def keeps_rare_values(self) -> bool:
        """Among ids, what a few rows say is often all that is known of an id or a pair. More rows have too many."""
        return self.of_ids and self.has_trees and self.rows < _MANY_ROWS

    @property
    def members(self) -> int:
        members = next((members for rows, members in _MEMBERS[self.name] if self.rows < rows), 1)
        return min(members, _MEMBERS_BESIDE_TREES) if self.has_trees and self.name == "balanced" else members

    @property
    def reason(self) -> str:
        if self.has_trees and self.name == "quick":
            return "quick: a mix of one network and boosted trees, as you asked"
        if self.has_trees:
            networks = f"{self.members} networks" if self.members > 1 else "a network"
            return f"{self.name}: a mix of {networks} and boosted trees, which errs less; quick takes less time"
        if self.members > 1:
            return f"{self.name}: the mean of {self.members} networks, which errs less than one; quick trains one"
        why = "as you asked" if self.name == "quick" else "as more would gain little on this many rows"
        return f"{self.name}: one network that stops early, {why}"

    def model(self) -> dict[str, Any]:
        return self._networks() | ({"trees": self._trees() | self._small_leaves()} if self.has_trees else {})

    def _small_leaves(self) -> dict[str, Any]:
        return {"leaf_rows": 3} if self.rows < _MANY_ROWS else {}

    def _trees(self) -> dict[str, Any]:
        """More rows bear larger trees, which take hardly longer to score, where more trees would."""
        leaves = int(np.clip(round(self.rows**0.5 / 5), 8, 63))
        if self.members > 1:
            return {"count": next(count for rows, count in _TREES if self.rows < rows), "leaves": leaves}
        trees = {"count": _TREES_BESIDE_ONE_NETWORK, "leaves": leaves, "learning_rate": _LONG_STEP}
        if self.rows < _MANY_ROWS:
            return trees
        if self.name == "quick":
            return trees | {"count": _TREES_BESIDE_ONE_NETWORK // 3, "learning_rate": _LONGEST_STEP}
        return trees | {
            "leaves": min(self.rows // _ROWS_A_LEAF, _MOST_LEAVES),
            "learning_rate": min(self.outputs * _LONG_STEP, _LONGEST_STEP),  # fewer rounds need longer steps
            "max_rows": _LARGE_ROWS,
        }

    def _networks(self) -> dict[str, Any]:
        rows = self.rows
        single = {
            "hidden_units": [128, 64] if rows < TINY_ROWS else [256, 128],
            "dropout": 0.2 if rows < 10_000 else 0.15,
            # Bands and categories start with almost no say, and keep only what the rows go on confirming.
            "embedding_stddev": 0.01,
            "embedding_l2": 3.0,
            "loss_reduction": "sum",
            "wide_optimizer": {"name": "ftrl", "learning_rate": 0.03},
            "deep_optimizer": {"name": "adam", "learning_rate": 0.003 if rows < 10_000 else 0.005},
        }
        if self.members == 1:
            return single
        decay = {"weight_decay": 0.3, "schedule": {"kind": "linear", "rate": 0.0}}
        return single | {
            "members": self.members,
            "hidden_units": [256, 256, 128] if self.name == "best" else [128, 128],
            "activation": "silu",
            "dropout": 0.15 if rows < SMALL_ROWS else 0.05,
            "frequencies": 6 if self.name == "best" else 3,
            "frequency_stddev": 0.15,
            "curve_speed": round(float(np.clip(rows / 8000, 0.1, 1)), 2),  # on few rows they soon learn the noise
            "scale_values": True,
            "wide_optimizer": {"name": "ftrl", "learning_rate": 0.015},
            "deep_optimizer": {"name": "adam", "learning_rate": 0.008, "beta_2": 0.99, **decay},
        }

    def training(self) -> dict[str, Any]:
        # The loss moves smoothly, where AUC and accuracy jump.
        return (self._until_no_better() if self.members == 1 else self._for_a_schedule()) | {"metric": "average_loss"}

    def _until_no_better(self) -> dict[str, Any]:
        """Few rows need small batches and many epochs, and their noisy validations need patience."""
        batch_size = int(np.clip(2 ** round(math.log2(self.rows / 100)), 32, 1024))
        max_epochs, patience = next(limits for most_rows, *limits in _STOPPING if self.rows < most_rows)
        if self.has_trees and self.name == "quick":  # they make up for what the network's last epochs would add
            batch_size, max_epochs, patience = min(2 * batch_size, 1024), max_epochs // 4, patience // 3 + 1
        settings = {"batch_size": batch_size, "max_epochs": max_epochs, "patience": patience, "average_weights": 0.7}
        if self.rows >= _LARGE_ROWS:  # the best moment may come within the second epoch
            settings["eval_every_steps"] = int(float(f"{self.rows / batch_size / 5:.1g}"))
        return settings

    def _for_a_schedule(self) -> dict[str, Any]:
        """The rate falls to zero over a set number of epochs, and the run ends sooner only if it overfits.

        The loss on later rows wanders, which says little of overfitting.
        """
        batch_size = int(np.clip(2 ** round(math.log2(self.rows**0.5 * 2)), 32, 512))
        epochs = round(np.clip(4200 / self.rows**0.5, 15, 40))
        epochs *= 2 if self.name == "best" and self.rows >= SMALL_ROWS else 1  # few rows would only be learned by heart
        every = max(1, round(epochs * self.rows / batch_size / _VALIDATIONS))
        settings = {"batch_size": batch_size, "max_epochs": epochs, "eval_every_steps": every}
        patience = _VALIDATIONS if self.by_time else _PATIENCE
        return settings | {"patience": patience, "average_weights": 0.6, "calibrate": True}
