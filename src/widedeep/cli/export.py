"""`widedeep export`."""

from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from widedeep.cli.predict import ModelArgument, SetOption
from widedeep.support.errors import InputError

if TYPE_CHECKING:
    import polars as pl

    from widedeep.artifact.folder import ModelFolder
    from widedeep.config.project import Project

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
    from widedeep.config.project import Project
    from widedeep.inference.inputs import check_exported
    from widedeep.support.files import atomic_file
    from widedeep.support.terminal import say
    from widedeep.tracking.locating import locate_model

    if out.is_dir() or out.suffix.lower() != ".onnx":
        raise InputError(f"Can't write {out}.", fix="Name a file that ends in .onnx")
    if settings and not data:
        raise InputError("-S says how the files of --data are saved, and there are none.", fix="Give --data FILE")
    project = Project.find(required=False)
    check_exported(folder := locate_model(model, project))
    if out.resolve().is_relative_to(folder.path.resolve()):
        raise InputError(f"{out} is inside the model folder, which must stay as it is.", fix="Name another place")
    rows, origin = _rows_to_compare(folder, project, data or [], settings or [])

    with ExitStack() as stack:
        try:
            (draft := stack.enter_context(atomic_file(out))).touch()
        except (FileExistsError, FileNotFoundError, NotADirectoryError, PermissionError) as error:
            raise InputError(f"Can't write {out}: {error.strerror}.", fix="Name another place") from None
        from widedeep.inference.onnx_file import write_onnx_file

        interface, gap = write_onnx_file(folder, rows, draft)
    say(f"Wrote {out}. Its largest gap from the SavedModel is {gap:.1g}, on {rows.height:,} {origin}.")
    if computed := sorted(found.name for found in interface.inputs if found.holds not in ("values", "lengths")):
        say(f"ONNX can't hash or cut up text, so callers also give: {', '.join(computed)}. The metadata says how.")


def _rows_to_compare(
    folder: "ModelFolder", project: "Project", files: list[str], settings: list[str]
) -> tuple["pl.DataFrame", str]:
    from widedeep.artifact.typical_rows import typical_rows
    from widedeep.inference.files import FileRows, files_to_score
    from widedeep.inference.sampling import sample_rows
    from widedeep.sources.splits import Splits

    size, types = max(1, min(_MAX_ROWS, _MAX_CELLS // len(folder.task.outputs))), folder.config.inputs()
    if files:
        with files_to_score(files) as paths:
            rows = sample_rows((batch.inputs for batch in FileRows(paths, folder, settings).batches()), size)
        if rows.is_empty():
            raise InputError("--data has no rows to compare the file on.", fix="Give a file with some")
        return rows, "rows of --data"
    for place in (project.splits, *sorted((project.cache / "splits").glob("[!.]*/"))):
        with suppress(InputError):
            if (splits := Splits(place)).digest("train") == folder.record.split_digests.get("train"):
                split, name = ("validation",) * 2 if splits.rows("validation") else ("train", "training")
                return sample_rows(splits.batches(split, list(types)), size), f"{name} rows"
    return typical_rows(types, folder.statistics), "row(s) of typical values. For real rows, give --data FILE"
