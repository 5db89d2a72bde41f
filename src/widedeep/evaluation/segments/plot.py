"""A picture of the weakest segments, each beside the other segments of its column."""

from pathlib import Path

from widedeep.evaluation.plots import GUIDE, panels, short_name
from widedeep.evaluation.segments.report import SegmentFigures, SegmentReport

_MAX_PANELS = 6
_MAX_SEGMENTS = 12


def draw_segments(report: SegmentReport, rows: str, path: Path) -> None:
    """A panel for each of the weakest segments or, without any, for the first column. `rows` says which they are."""
    columns = {own.name: own.column for own in report.segments}
    weakest = report.proven or report.weakest
    places = [[other.metric for other in weakest[:place]].count(found.metric) for place, found in enumerate(weakest)]
    chosen = sorted(sorted(range(len(weakest)), key=places.__getitem__)[:_MAX_PANELS])  # each metric's first come first
    shown = list(dict.fromkeys((weakest[place].metric, columns[weakest[place].segment]) for place in chosen))
    shown = shown or [(metric, own.column) for own in report.segments[:1] for metric in list(own.metrics)[:1]]
    if not (groups := [_segments(report, metric, column) for metric, column in shown]):
        return
    named = {(found.metric, found.segment) for found in report.weakest if found.is_proven}
    labels = [[f"{short_name(own.name)}  ({own.rows:,})" for own in group] for group in groups]
    width = 5 + 0.075 * max(len(label) for own in labels for label in own)
    height = 0.5 + len(groups) * (0.65 + 0.22 * max(map(len, groups)))
    with panels(path, f"Segments of {rows}, with 95% intervals", len(groups), (width, height)) as stack:
        for axes, (metric, _), group, names in zip(stack, shown, groups, labels, strict=True):
            for place, own in enumerate(group):
                figure, colour = own.metrics[metric], "C3" if (metric, own.name) in named else "C0"
                if figure.low is not None and figure.high is not None:
                    axes.plot([figure.low, figure.high], [place, place], color=colour, linewidth=1.5)
                axes.plot(figure.value, place, "o", color=colour)
            axes.axvline(report.overall[metric], **GUIDE)
            axes.set_yticks(range(len(group)), names)
            axes.set(xlabel=f"{short_name(metric)} (dotted: all rows)", ylim=(len(group) - 0.5, -0.5))


def _segments(report: SegmentReport, metric: str, column: str) -> list[SegmentFigures]:
    """Of many, the weakest and the largest, in their own order."""
    own = [segment for segment in report.segments if segment.column == column and metric in segment.metrics]
    weak = {found.segment for found in report.weakest if found.metric == metric}
    kept = sorted(own, key=lambda segment: (segment.name not in weak, -segment.rows))[:_MAX_SEGMENTS]
    return [segment for segment in own if segment in kept]
