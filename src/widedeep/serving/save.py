"""From a model in memory to a model folder, and back."""

import shutil
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from widedeep.core.config.schema import Config
from widedeep.core.files import atomic_folder
from widedeep.core.functions import function_file, load_function
from widedeep.core.terminal import warn
from widedeep.data.lookups.tables import Tables
from widedeep.data.splits.folder import copy_tables
from widedeep.features.private_statistics import without_cells
from widedeep.features.statistics import Statistics
from widedeep.model.assembly import Assembly
from widedeep.model.ensemble import Ensemble
from widedeep.serving.folder import GRAPH, HOLDOUT, OWN_MODEL_FN, ModelFolder, Record, write_folder
from widedeep.serving.onnx.builder import ConversionError
from widedeep.serving.onnx.model_graph import write_graph
from widedeep.serving.saved_model_export import Serving, export_saved_model


def assemble(config: Config, statistics: Statistics, root: Path) -> Ensemble:
    """An untrained model. A `model.model_fn` file is relative to `root`."""
    reference = config.model.model_fn
    return Ensemble(config, statistics, load_function(reference, root, "model.model_fn") if reference else None)


def save_model(
    assembly: Assembly,
    state: Mapping[str, np.ndarray],
    record: Record,
    out: Path,
    *,
    root: Path,
    export: bool = True,
    tables: Path | None = None,
    holdout: ModelFolder | None = None,
) -> ModelFolder:
    """`state` is what the assembly's variables hold, and the optimizers' state if there is any.

    `tables` is a folder that holds the side tables and the event log, if there are any. `holdout` is a refit's twin.
    """
    with atomic_folder(out) as draft:
        if holdout:
            shutil.copytree(holdout.path, draft / HOLDOUT, copy_function=shutil.copyfile)
        if tables and assembly.config.model.include_tables:
            copy_tables(tables, draft)
            Tables(assembly.config.data, draft).remove_private()
        if reference := assembly.config.model.model_fn:
            shutil.copyfile(function_file(reference, root, "model.model_fn"), draft / OWN_MODEL_FN)
        if export:
            _export(assembly, draft)
        statistics = without_cells(assembly.config, assembly.statistics)
        write_folder(draft, assembly.config, statistics, assembly.network.rows, state, record)
    return ModelFolder(out)


def restore(folder: ModelFolder) -> Ensemble:
    """A folder's network, with its weights. Runs the folder's own model_fn, if any."""
    own_model_fn = None
    if reference := folder.config.model.model_fn:
        location, _, function = reference.rpartition(":")
        location = OWN_MODEL_FN if location.endswith(".py") else location
        own_model_fn = load_function(f"{location}:{function}", folder.path, "model.model_fn")
    assembly = Ensemble(folder.config, folder.statistics, own_model_fn)
    assembly.assign(folder.state())
    return assembly


def export_folder(folder: ModelFolder, out: Path) -> ModelFolder:
    """A copy of a folder that was saved without its SavedModel and its graph, with them."""
    assembly = restore(folder)
    with atomic_folder(out) as draft:
        copy_tables(folder.path, draft)
        if folder.config.model.model_fn:
            shutil.copyfile(folder.path / OWN_MODEL_FN, draft / OWN_MODEL_FN)
        _export(assembly, draft)
        write_folder(draft, folder.config, folder.statistics, folder.rows, folder.state(), folder.record)
    return ModelFolder(out)


def _export(assembly: Assembly, folder: Path) -> None:
    serving = Serving(assembly)
    export_saved_model(assembly, serving, folder / "saved_model")
    try:
        write_graph(assembly, serving, folder / GRAPH)
    except ConversionError as error:
        warn(f"This model will need TensorFlow to score. It has no ONNX graph, as {error}.")
