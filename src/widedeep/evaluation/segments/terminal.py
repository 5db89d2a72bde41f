"""The figures by segment, for the terminal."""

from widedeep.core.errors import InputError, suggest
from widedeep.core.terminal import print_table, printable, results
from widedeep.evaluation.segments.report import SegmentReport, short


def print_weakest(report: SegmentReport, rows: str) -> None:
    """`rows` says which they are, as in "the test split"."""
    if not report.segments:
        return
    results.print()
    if not report.weakest:
        results.print(f"None of {len(report.segments):,} segments of {rows} is weaker than the rest.", soft_wrap=True)
        return
    results.print(f"{report.title} of {rows}:", soft_wrap=True)
    header, lines = report.weakest_table()
    print_table(header, ([*map(printable, line)] for line in lines), right=("rows", "overall"))
    if legend := " ".join(report.legend()):
        results.print(legend, soft_wrap=True)


def print_column(report: SegmentReport, column: str) -> None:
    """Every metric of each of the column's segments."""
    if not (segments := [own for own in report.segments if own.column == column]):
        hint = suggest(column, dict.fromkeys(own.column for own in report.segments))
        raise InputError(f"--by: the report has no segments of {column!r}. {hint} To add it, set report.segments.")
    overall = {metric: short(value) for metric, value in report.overall.items()}
    for own in segments:
        results.print(printable(f"{own.name}, on {own.rows:,} rows:"), soft_wrap=True)
        lines = ([printable(name), str(figure), overall.get(name, "")] for name, figure in own.metrics.items())
        print_table(["metric", "value (95% interval)", "overall"], lines, right=["overall"])
        results.print()
