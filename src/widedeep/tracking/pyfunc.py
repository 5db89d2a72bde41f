"""What `mlflow.pyfunc.load_model` calls. Logged models name this module, so it must keep its name."""

from pathlib import Path
from typing import Any

from widedeep.data.frames import as_frame
from widedeep.data.values import canonical_frame
from widedeep.scoring.folder import ModelFolder
from widedeep.scoring.scorer import Scorer


class _PyfuncModel:
    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer

    def predict(self, model_input: Any, params: Any = None) -> Any:
        scorer = self._scorer
        rows = canonical_frame(as_frame(model_input), scorer.inputs, missing=scorer.config.data.missing)
        return scorer.predict(rows).to_pandas()


def _load_pyfunc(data_path: str) -> _PyfuncModel:
    return _PyfuncModel(Scorer(ModelFolder(Path(data_path))))
