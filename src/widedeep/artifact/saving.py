"""From a model in memory to a model folder, and back."""

import shutil
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from widedeep.artifact.export import export_saved_model
from widedeep.artifact.folder import OWN_MODEL_FN, ModelFolder, Record, write_folder
from widedeep.columns.statistics import Statistics
from widedeep.config.schema import Config
from widedeep.model.assembly import Assembly
from widedeep.sources.splits import copy_tables
from widedeep.support.files import atomic_folder
from widedeep.support.functions import function_file, load_function


def assemble(config: Config, statistics: Statistics, root: Path) -> Assembly:
    """An untrained model. A `model.model_fn` file is relative to `root`."""
    reference = config.model.model_fn
    return Assembly(config, statistics, load_function(reference, root, "model.model_fn") if reference else None)


def save_model(
    assembly: Assembly,
    state: Mapping[str, np.ndarray],
    record: Record,
    out: Path,
    *,
    root: Path,
    export: bool = True,
    tables: Path | None = None,
) -> ModelFolder:
    """`state` is what the assembly's variables hold, and the optimizers' state if there is any.

    `tables` is a folder that holds the side tables and the event log, if the model has any.
    """
    with atomic_folder(out) as draft:
        if tables:
            copy_tables(tables, draft)
        if reference := assembly.config.model.model_fn:
            shutil.copyfile(function_file(reference, root, "model.model_fn"), draft / OWN_MODEL_FN)
        if export:
            export_saved_model(assembly, draft / "saved_model")
        write_folder(draft, assembly.config, assembly.statistics, assembly.network.rows, state, record)
    return ModelFolder(out)


def export_folder(folder: ModelFolder, out: Path) -> ModelFolder:
    """A copy of a folder that was saved without its SavedModel, with one. Runs the folder's own model_fn, if any."""
    config, state, own_model_fn = folder.config, folder.state(), None
    if reference := config.model.model_fn:
        location, _, function = reference.rpartition(":")
        location = OWN_MODEL_FN if location.endswith(".py") else location
        own_model_fn = load_function(f"{location}:{function}", folder.path, "model.model_fn")
    assembly = Assembly(config, folder.statistics, own_model_fn)
    assembly.assign(state)
    with atomic_folder(out) as draft:
        copy_tables(folder.path, draft)
        if reference:
            shutil.copyfile(folder.path / OWN_MODEL_FN, draft / OWN_MODEL_FN)
        export_saved_model(assembly, draft / "saved_model")
        write_folder(draft, config, folder.statistics, folder.rows, state, folder.record)
    return ModelFolder(out)
