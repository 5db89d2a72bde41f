"""`widedeep predict`, and the arguments that `explain` shares with it."""

from pathlib import Path
from typing import Annotated

import typer

ModelArgument = Annotated[str, typer.Argument(help="A model folder, or a URI such as models:/census@champion.")]
FilesArgument = Annotated[
    list[str], typer.Argument(metavar="FILE...", help="The rows: files, folders or globs, or - for standard input.")
]
OutOption = Annotated[
    Path | None,
    typer.Option("--out", "-o", help="A .csv, .tsv, .csv.gz or .parquet file. By default, CSV on standard output."),
]
KeepOption = Annotated[
    list[str] | None, typer.Option("--keep", metavar="A,B", help="Columns to copy to the output, such as ids.")
]
SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        "-S",
        metavar="KEY=VALUE",
        help="How the file is saved, where that can't be detected: data.format.KEY (kind, encoding, delimiter, "
        "decimal, skip_rows, names, comment, sheet), data.missing, or data.types.COLUMN.format or .delimiter.",
    ),
]
NoGuardOption = Annotated[
    bool,
    typer.Option("--no-formula-guard", help="In CSV, don't put ' before text that a spreadsheet would run. For joins."),
]


def predict(
    model: ModelArgument,
    files: FilesArgument,
    out: OutOption = None,
    keep: KeepOption = None,
    settings: SetOption = None,
    no_formula_guard: NoGuardOption = False,
) -> None:
    """Score a file: one row out for each row in, in order."""
    from widedeep.config.project import Project
    from widedeep.inference.files import FileRows, files_to_score
    from widedeep.inference.streaming import predictions, stream
    from widedeep.inference.writers import table_writer
    from widedeep.support.names import listed_names
    from widedeep.tracking.locating import locate_model

    with files_to_score(files) as paths, table_writer(out, guard=not no_formula_guard, sources=paths) as write:
        folder = locate_model(model, Project.find(required=False))
        rows = FileRows(paths, folder, settings or [], listed_names(keep or []))
        stream(folder, rows, predictions, write, show_progress=out is not None)
