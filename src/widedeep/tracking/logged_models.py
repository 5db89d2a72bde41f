"""Logging a model folder as an MLflow model."""

import tempfile
import warnings
from pathlib import Path

import mlflow.pyfunc
from mlflow.entities import LoggedModelOutput
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, Schema
from mlflow.types.schema import AnyType

from widedeep.artifact.folder import ModelFolder
from widedeep.tracking import tags
from widedeep.tracking.bundling import LOADER, pinned_requirements, write_code
from widedeep.tracking.runs import Run


def signature_of(folder: ModelFolder) -> ModelSignature:
    # MLflow's `double` refuses integers and its `long` refuses nulls. The model's own value rule takes both.
    required = folder.config.required_types
    inputs = [ColSpec(AnyType(), name, name in required) for name in folder.config.request_types()]
    columns, number = folder.task.prediction_columns, "double" if folder.statistics.label.origin else "float"
    return ModelSignature(
        Schema(inputs), Schema([ColSpec("string" if n in folder.task.class_columns else number, n) for n in columns])
    )


def log_model(run: Run, folder: ModelFolder) -> str:
    """Returns the logged model's URI. A run that has its model already keeps it."""
    client = run.store.client
    known = client.get_run(run.id)
    if uri := known.data.tags.get(tags.MODEL_URI):
        return uri
    logged = client.create_logged_model(known.info.experiment_id, "model", run.id, {tags.MODEL_DIGEST: folder.digest})
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        # An example would put one of the user's rows into the registry, and MLflow would load the model to try it.
        warnings.filterwarnings("ignore", message=".*input example was not provided")
        path = Path(scratch) / "model"
        input_types = {name: type_.type for name, type_ in folder.config.request_types().items()}
        mlflow.pyfunc.save_model(
            str(path),
            loader_module=LOADER,
            code_paths=[str(file) for file in write_code(Path(scratch))],
            data_path=str(folder.path),
            signature=signature_of(folder),
            pip_requirements=list(pinned_requirements(with_tensorflow=not folder.has_graph)),
            mlflow_model=Model(run_id=run.id, model_id=logged.model_id),
            metadata={"input_types": input_types},
        )
        client.log_model_artifacts(logged.model_id, str(path))
    client.finalize_logged_model(logged.model_id, "READY")
    client.log_outputs(run.id, [LoggedModelOutput(logged.model_id, step=0)])
    run.set_tags({tags.MODEL_URI: logged.model_uri})
    return logged.model_uri
