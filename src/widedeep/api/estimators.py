"""`widedeep.fit` as scikit-learn estimators."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d

from widedeep.api.estimator_inputs import class_names, free_name, in_parts, input_types, read_features, read_weights
from widedeep.api.fit import fit
from widedeep.api.model import ModelInMemory
from widedeep.api.quiet import quietly
from widedeep.core.config.decision import DecisionConfig
from widedeep.core.config.overrides import Overrides, Settings, merged, nested
from widedeep.core.config.validation import validate_section
from widedeep.core.errors import InputError, suggest
from widedeep.core.forks import fork_guarded
from widedeep.core.tasks.base import BOUNDS
from widedeep.core.terminal import warn
from widedeep.data.values.frames import as_frame

_SETTING_OF = {
    "members": "model.members",
    "hidden_units": "model.hidden_units",
    "dropout": "model.dropout",
    "learning_rate": "model.deep_optimizer.learning_rate",
    "wide_learning_rate": "model.wide_optimizer.learning_rate",
    "max_epochs": "training.max_epochs",
    "batch_size": "training.batch_size",
}
_MIN_ROWS = 20  # that `fit` takes
_MIN_ROWS_TO_VALIDATE = 60  # with fewer, a validation split or a fold may be empty
# Matrix products round a batch's leftover rows in another order, and scikit-learn expects a row's last digit to be
# the same in any company. So batches are whole blocks.
_BLOCK_ROWS = 16
_TASK_OF_LOSS = {"squared_error": "regression", "poisson": "poisson", "quantile": "quantile"}


@dataclass(kw_only=True, eq=False, repr=False)
class _WideDeep(BaseEstimator):
    """What the two share. The fields are scikit-learn's parameters."""

    preset: str = "balanced"
    members: int | None = None
    hidden_units: Sequence[int] | None = None
    dropout: float | None = None
    learning_rate: float | None = None
    wide_learning_rate: float | None = None
    max_epochs: int | None = None
    batch_size: int | None = None
    categorical_features: Sequence[str | int] | None = None
    settings: Overrides | None = None
    random_state: int | np.random.RandomState | None = 0
    verbose: bool = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _read(self, X: Any, y: Any) -> pl.DataFrame:
        if hasattr(self, "model_"):  # a failed fit mustn't leave the last model under new column names
            del self.model_
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        features = read_features(self, X, fitting=True)
        if features.height == 1:
            raise InputError("X has 1 sample, from which nothing can be learned. Give more rows.")
        return features

    def _train(self, X: Any, features: pl.DataFrame, labels: Any, weights: np.ndarray, data: Settings) -> None:
        """`data` is what the label needs of the config's data section."""
        label, kept = free_name("y", features.columns), np.flatnonzero(weights)
        data = data | {"label": label, "total_row": "keep"}
        own: Settings = {"data": {"types": input_types(X, features[kept], self.categorical_features)}}
        rows = features.hstack(as_frame({label: labels}))
        if np.ptp(weights[kept]):
            # The optimizers' rates suit weights around 1, and only their ratios should matter.
            data["weight"] = free_name("sample_weight", rows.columns)
            rows = rows.hstack([pl.Series(data["weight"], weights / weights[kept].mean())])
        if len(kept) < _MIN_ROWS_TO_VALIDATE:
            own["data"]["split"] = {"validation": 0}
            kept = np.tile(kept, -(-_MIN_ROWS // len(kept)))
        settings = merged(merged(own, nested(self.settings)), self._parameters())
        if "weight" in data and settings["data"].get("weight"):
            raise InputError("The rows have weights, and settings name data.weight too. Leave one out.")
        with self._voice() as warnings:
            # X is the user's choice, and a Pipeline or a search expects all of it to be used.
            model = fit(rows[kept], keep="*", preset=self.preset, settings=merged(settings, {"data": data}))
        self.model_, self.warnings_ = ModelInMemory(model), warnings
        used = model.settings["data"]["types"]
        self.ignored_features_ = [name for name in features.columns if name not in used]
        if self.verbose and self.ignored_features_:
            warn(f"These columns are not used: {', '.join(self.ignored_features_)}.")

    def _voice(self) -> AbstractContextManager[list[str]]:
        return nullcontext([]) if self.verbose else quietly()

    def _parameters(self) -> Settings:
        """The config that the parameters stand for. A grid's values are often NumPy's."""
        given = {key: getattr(self, name) for name, key in _SETTING_OF.items()}
        plain = {key: np.asarray(value).tolist() for key, value in given.items() if value is not None}
        state = self.random_state
        seed = int(state) % 2**31 if isinstance(state, Integral) else int(check_random_state(state).randint(2**31))
        return nested(plain | {"seed": seed})

    @fork_guarded
    def _predictions(self, X: Any) -> pl.DataFrame:
        check_is_fitted(self)
        return pl.concat([self._predicted_part(part) for part in in_parts(X)])

    def _predicted(self, X: Any) -> np.ndarray:
        """[rows, outputs]: the numbers among the model's predictions."""
        return self._predictions(X).drop("class", *BOUNDS, strict=False).to_numpy().astype(np.float64)

    def _predicted_part(self, X: Any) -> pl.DataFrame:
        features = read_features(self, X, fitting=False)
        rows = features.height
        padded = features[np.arange(rows + -rows % _BLOCK_ROWS).clip(max=rows - 1)]
        with self._voice():
            return self.model_.predict(padded)[:rows]


@dataclass(kw_only=True, eq=False, repr=False)
class WideDeepClassifier(ClassifierMixin, _WideDeep):
    """A Wide & Deep model of two or more classes. A parameter that is None is chosen to suit the table.

    Args:
        preset: `quick`, `balanced` or `best`.
        members: How many networks train side by side.
        hidden_units: The width of each hidden layer.
        dropout: After each hidden layer.
        learning_rate: Of the deep side.
        wide_learning_rate: Of the wide side.
        max_epochs: The most passes over the rows.
        batch_size: Rows a step.
        class_weight: `balanced`, or a weight for each class, by which its rows' weights are multiplied. It can't be
            combined with `decision` settings.
        categorical_features: Names or positions of columns whose numbers are categories.
        settings: Any of the config, as `widedeep.fit` takes it. The other parameters win over it.
        random_state: The config's `seed`. None draws one from NumPy's global generator.
        verbose: Whether to show progress and warnings.

    Attributes:
        classes_: The labels, sorted, in their own type.
        model_: The `widedeep.Model`, for its `metrics`, `settings` and `save`.
        warnings_: What `verbose` would have shown.
        ignored_features_: The columns that the model doesn't read, such as constants and row ids.

    Examples:
        >>> X = np.random.default_rng(0).normal(size=(400, 2))
        >>> y = np.where(X[:, 0] > 0, "high", "low")
        >>> classifier = widedeep.WideDeepClassifier(preset="quick", max_epochs=5).fit(X, y)
        >>> classifier.predict([[2.0, 0.0], [-2.0, 0.0]]).tolist()
        ['high', 'low']
    """

    class_weight: str | Mapping[Any, float] | None = None

    @fork_guarded
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X is an array, a sparse matrix, or a pandas or Polars frame, which may hold text, dates and gaps."""
        features = self._read(X, y)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=_own_type(y), input_name="y"), warn=True)
        check_consistent_length(features, y)
        check_classification_targets(y)
        self.classes_, places = np.unique(y, return_inverse=True)
        weights = read_weights(sample_weight, len(y))
        if self.class_weight is not None:
            if validate_section(DecisionConfig, nested(self.settings).get("decision") or {}, "decision").given:
                raise InputError(
                    "The threshold would be chosen on rows that class_weight has weighted, and miss on real ones.",
                    fix="Leave it out, or give it in settings as training.class_weights",
                )
            weights = weights * compute_sample_weight(self.class_weight, y)
        self._learned = np.unique(places[weights > 0])
        if len(self._learned) < 2:
            raise InputError("The rows with a weight hold only one class. Give rows of another.")
        names = np.array(class_names(self.classes_), object)
        classes = names[self._learned].tolist()
        data = {"task": "multiclass"} if len(classes) > 2 else {"task": "binary", "positive": classes[1]}
        data |= {"classes": classes, "label_is_text": isinstance(self.classes_[0], str)}
        self._train(X, features, names[places], weights, data)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """[rows, classes], in the order of `classes_`."""
        predicted = self._predicted(X)
        probabilities = np.zeros((len(predicted), len(self.classes_)), predicted.dtype)
        probabilities[:, self._learned] = predicted if predicted.shape[1] > 1 else np.c_[1 - predicted, predicted]
        return probabilities / probabilities.sum(axis=1, keepdims=True)  # float32 left the sums a little off

    def predict(self, X: Any) -> np.ndarray:
        """Each row's class, in the type that `y` had: the likeliest, unless `decision` settings move the threshold."""
        places = self._predictions(X)["class"].replace_strict(self.model_.classes, self._learned).to_numpy()
        return self.classes_[places]


@dataclass(kw_only=True, eq=False, repr=False)
class WideDeepRegressor(RegressorMixin, _WideDeep):
    """A Wide & Deep model of a number, or of several. It has `WideDeepClassifier`'s parameters but `class_weight`.

    Args:
        loss: `squared_error`, `poisson` for counts, or `quantile`.
        quantile: The level that the loss `quantile` predicts.

    Examples:
        >>> X = np.random.default_rng(0).normal(size=(400, 2))
        >>> y = 10 + 3 * X[:, 0]
        >>> regressor = widedeep.WideDeepRegressor(preset="quick", max_epochs=10).fit(X, y)
        >>> regressor.predict([[0.0, 0.0], [1.0, 0.0]]).round().tolist()
        [10.0, 13.0]
    """

    loss: str = "squared_error"
    quantile: float = 0.5

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self.loss != "quantile"
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags

    @fork_guarded
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X is as for the classifier, and y is [rows] or [rows, outputs]."""
        if self.loss not in _TASK_OF_LOSS:
            raise InputError(f"There is no loss {self.loss!r}. {suggest(self.loss, _TASK_OF_LOSS)}")
        features = self._read(X, y)
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y").reshape(len(np.asarray(y)), -1)
        check_consistent_length(features, y)
        data: Settings = {"task": _TASK_OF_LOSS[self.loss], "label_dimension": y.shape[1]}
        if self.loss == "quantile":
            data["quantiles"] = [float(self.quantile)]
        self._train(X, features, y if y.shape[1] > 1 else y[:, 0], read_weights(sample_weight, len(y)), data)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """[rows], or [rows, outputs] for several."""
        predicted = self._predicted(X)
        return predicted if predicted.shape[1] > 1 else predicted[:, 0]

    def predict_interval(self, X: Any) -> np.ndarray:
        """[rows, 2]: each row's lower and upper bound, if `settings` has `decision.coverage`."""
        if BOUNDS[0] not in (predictions := self._predictions(X)).columns:
            raise InputError("This model has no interval.", fix="Fit it with settings={'decision.coverage': 0.8}")
        return predictions.select(BOUNDS).to_numpy().astype(np.float64)


def _own_type(y: Any) -> Any:
    """check_array would make floats of pandas' flags and nullable integers."""
    return getattr(dtype := getattr(y, "dtype", None), "numpy_dtype", dtype if isinstance(dtype, np.dtype) else None)
