"""`widedeep predict`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

ModelArgument = Annotated[str, typer.Argument(help="A model folder, or a URI such as models:/census@champion.")]


def predict(
    model: ModelArgument,
    file: Annotated[Path, typer.Argument(help="The rows to score.")],
    out: Annotated[Path | None, typer.Option("--out", "-o", help="By default, CSV on standard output.")] = None,
) -> None:
    """Score a file: one row out for each row in, in order."""
    from contextlib import ExitStack

    from widedeep.config.project import Project
    from widedeep.data.reading import read_for_scoring
    from widedeep.support.files import atomic_file
    from widedeep.tracking.locating import locate_model

    folder = locate_model(model, Project.find(required=False))
    from widedeep.scoring.scorer import Scorer

    scorer = Scorer(folder)
    with ExitStack() as stack:
        target = stack.enter_context(stack.enter_context(atomic_file(out)).open("w")) if out else sys.stdout
        for index, batch in enumerate(read_for_scoring(file, folder.config.data, scorer.inputs)):
            target.write(scorer.predict(batch).write_csv(include_header=index == 0))
