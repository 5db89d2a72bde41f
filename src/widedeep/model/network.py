"""The towers whose logits are summed, built once and handed to every call of the model_fn."""

from collections.abc import Callable, Mapping

import numpy as np
import tensorflow as tf

from widedeep.core.config.model import SIDE_OF_TOWER, Side
from widedeep.core.config.schema import Config
from widedeep.features.batch import Features
from widedeep.features.layout import Layout
from widedeep.model.keras_backend import keras
from widedeep.model.spec import Mode, RunConfig
from widedeep.model.towers.base import Tower, layer_variables
from widedeep.model.towers.cross import Cross
from widedeep.model.towers.deep import Deep
from widedeep.model.towers.deep_inputs import DeepInputs
from widedeep.model.towers.mmoe import Mmoe
from widedeep.model.towers.monotone import Monotone
from widedeep.model.towers.wide import Wide

TOWERS: dict[str, type[Tower]] = {"wide": Wide, "deep": Deep, "cross": Cross, "mmoe": Mmoe, "monotone": Monotone}


class Network:
    """Each tower is an attribute too, such as `network.wide`. It is None if it isn't chosen, or has no columns."""

    def __init__(self, config: Config, layout: Layout, logit_dimension: int) -> None:
        self.members, self.inputs = config.members, DeepInputs(config, layout)
        self.towers = {name: TOWERS[name](config, layout, self.inputs, logit_dimension) for name in config.towers}
        vars(self).update({name: self.towers.get(name) for name in TOWERS})
        self._own_layers: dict[str, keras.Layer] = {}

    def __call__(self, features: Features, mode: Mode, config: RunConfig | None = None) -> dict[str, tf.Tensor]:
        """Each tower's logits, [members * rows, logit_dimension]. The embeddings are looked up once for all."""
        inputs = self.inputs(features) if self.inputs.widths else None
        return {name: tower.logits(features, inputs, mode, config) for name, tower in self.towers.items()}

    def layer(self, name: str, make: Callable[[], keras.Layer]) -> keras.Layer:
        """A layer of a user's model_fn. It is made on the first call, and the deep optimizer trains it."""
        if name not in self._own_layers:
            self._own_layers[name] = make()
        return self._own_layers[name]

    def penalties(self) -> list[tf.Tensor]:
        """The regularizers and added losses of those layers, after a call of the model_fn."""
        return [penalty for layer in self._own_layers.values() for penalty in layer.losses]

    def variables(self, side: Side | None = None) -> dict[str, tf.Variable]:
        """Variables by their names in the model folder: all, or those that one side's optimizer trains."""
        found = dict(self.inputs.variables)
        for tower in self.towers.values():
            found |= tower.variables
        for name, layer in self._own_layers.items():
            found |= layer_variables(f"deep/own/{name}", layer)
        return {name: value for name, value in found.items() if side in (None, SIDE_OF_TOWER[name.partition("/")[0]])}

    def assign(self, state: Mapping[str, np.ndarray]) -> None:
        for name, variable in self.variables().items():
            variable.assign(state[name], read_value=False)

    @property
    def rows(self) -> dict[str, dict[str, range]]:
        """For each variable whose rows belong to columns, which rows belong to which."""
        return self.inputs.rows | {name: rows for tower in self.towers.values() for name, rows in tower.rows.items()}
