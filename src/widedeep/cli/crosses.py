"""`widedeep suggest-crosses`."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from widedeep.config.project import Project


def suggest_crosses(
    overrides: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[OVERRIDES]...", help="Hydra's overrides for the model to improve, such as model=wide."
        ),
    ] = None,
    write: Annotated[bool, typer.Option("--write", help="Add the crosses to the features config.")] = False,
    most: Annotated[int, typer.Option(min=1, help="How many to suggest at most.")] = 10,
) -> None:
    """Find crosses that would improve the model.

    They are judged on the validation rows.
    """
    from widedeep.config.project import Project

    show_crosses(Project.find(), overrides or [], write=write, most=most)


def show_crosses(project: "Project", overrides: list[str], *, write: bool, most: int = 10) -> None:
    from rich.table import Table

    from widedeep.crosses import suggesting
    from widedeep.support.terminal import results, say

    proposal = suggesting.suggest_crosses(project, overrides, most)
    if not proposal.suggestions:
        results.print("No cross lowers the validation loss by more than chance would.")
        return
    table = Table("", "cross", box=None)
    for heading in ("validation loss", "z", "buckets"):
        table.add_column(heading, justify="right")
    for rank, item in enumerate(proposal.suggestions.values(), 1):
        table.add_row(str(rank), " × ".join(item.parts), f"-{item.gain:.1%}", f"{item.z:.1f}", f"{item.buckets:,}")
    results.print(table)
    say("Each gain is on top of those above it; z is that gain in standard errors.")
    if write:
        results.print(suggesting.write_crosses(project, proposal, overrides), soft_wrap=True)
    say("Run dvc repro to train with them." if write else "Add --write to put them into the features config.")
