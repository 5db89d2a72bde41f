"""The layers of both sides, built once and handed to every call of the model_fn."""

from collections.abc import Callable

import keras
import tensorflow as tf

from widedeep.columns.layout import Layout
from widedeep.config.model import Side
from widedeep.config.schema import Config
from widedeep.model.deep import Deep, layer_variables
from widedeep.model.wide import Wide


class Network:
    """`wide` and `deep` are None where the config leaves that side without columns."""

    def __init__(self, config: Config, layout: Layout, logit_dimension: int) -> None:
        self.wide = Wide(config, layout, logit_dimension) if config.wide_columns else None
        self.deep = Deep(config, layout, logit_dimension) if config.deep_columns else None
        self._own_layers: dict[str, keras.Layer] = {}

    def layer(self, name: str, make: Callable[[], keras.Layer]) -> keras.Layer:
        """A layer of a user's model_fn. It is made on the first call, and the deep optimizer trains it."""
        if name not in self._own_layers:
            self._own_layers[name] = make()
        return self._own_layers[name]

    def variables(self, side: Side | None = None) -> dict[str, tf.Variable]:
        """Variables by their names in the model folder, which start with their side."""
        found = (self.wide.variables if self.wide else {}) | (self.deep.variables if self.deep else {})
        for name, layer in self._own_layers.items():
            found |= layer_variables(f"deep/own/{name}", layer)
        return {name: variable for name, variable in found.items() if side is None or name.startswith(side)}

    @property
    def rows(self) -> dict[str, dict[str, range]]:
        """For each variable whose rows belong to columns, which rows belong to which."""
        return (self.wide.rows if self.wide else {}) | (self.deep.rows if self.deep else {})
