"""`widedeep export`."""

from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from widedeep.cli.options import ModelArgument, SetOption
from widedeep.core.config.project import Project
from widedeep.core.errors import InputError
from widedeep.core.terminal import say

if TYPE_CHECKING:
    import polars as pl

    from widedeep.serving.folder import ModelFolder

_MAX_ROWS = 20_000
_MAX_CELLS = 1 << 22  # of predictions


def export(
    model: ModelArgument,
    out: Annotated[Path, typer.Option("--out", "-o", help="The file to write, such as model.onnx.")],
    data: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Rows to compare the file on. By default, the project's validation split."),
    ] = None,
    settings: SetOption = None,
) -> None:
    """Write a model as one ONNX file.

    The file takes the raw columns and gives the predictions. It is checked against the SavedModel.
    """
    from widedeep.core.files import atomic_file
    from widedeep.tracking.model_uris import locate_model

    if out.is_dir() or out.suffix.lower() != ".onnx":
        raise InputError(f"Can't write {out}.", fix="Name a file that ends in .onnx")
    if settings and not data:
        raise InputError("-S says how the files of --data are saved, and there are none.", fix="Give --data FILE")
    project = Project.find(required=False)
    (folder := locate_model(model, project)).check_exported()
    if out.resolve().is_relative_to(folder.path.resolve()):
        raise InputError(f"{out} is inside the model folder, which must stay as it is.", fix="Name another place")
    rows, origin = _rows_to_compare(folder, project, data or [], settings or [])

    with ExitStack() as stack:
        try:
            (draft := stack.enter_context(atomic_file(out))).touch()
        except (FileExistsError, FileNotFoundError, NotADirectoryError, PermissionError) as error:
            raise InputError(f"Can't write {out}: {error.strerror}.", fix="Name another place") from None
        from widedeep.serving.onnx.single_file import write_onnx_file

        interface, gap = write_onnx_file(folder, rows, draft)
    say(f"Wrote {out}. Its largest gap from the SavedModel is {gap:.1g}, on {rows.height:,} {origin}.")
    if kept := [found.name for found in interface.inputs if found.holds == "values" and found.name != found.column]:
        say(f"So that its callers go on working, renamed inputs keep their first names: {', '.join(kept)}.")
    if computed := sorted(found.name for found in interface.inputs if found.holds not in ("values", "lengths")):
        say(f"ONNX can't hash or cut up text, so callers also give: {', '.join(computed)}. The metadata says how.")


def _rows_to_compare(
    folder: "ModelFolder", project: Project, files: list[str], settings: list[str]
) -> tuple["pl.DataFrame", str]:
    from widedeep.data.splits.folder import Splits
    from widedeep.serving.files import InputFiles, files_to_score
    from widedeep.serving.sample import sample_rows, typical_rows

    size, types = max(1, min(_MAX_ROWS, _MAX_CELLS // len(folder.task.outputs))), folder.config.inputs()
    if files:
        with files_to_score(files) as paths:
            rows = sample_rows((batch.inputs for batch in InputFiles(paths, folder, settings).batches()), size)
        if rows.is_empty():
            raise InputError("--data has no rows to compare the file on.", fix="Give a file with some")
        return rows, "rows of --data"
    for place in (project.splits, *sorted((project.cache / "splits").glob("[!.]*/"))):
        with suppress(InputError):
            if (splits := Splits(place)).digest("train") == folder.record.split_digests.get("train"):
                split, name = ("validation",) * 2 if splits.rows("validation") else ("train", "training")
                return sample_rows(splits.batches(split, list(types)), size), f"{name} rows"
    return typical_rows(types, folder.statistics), "row(s) of typical values. For real rows, give --data FILE"
