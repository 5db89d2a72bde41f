"""Score the raw test rows with the exported model, and write the report."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from widedeep.core.config.report import ReportConfig
from widedeep.core.errors import InputError
from widedeep.core.files import atomic_folder, write_json, write_text
from widedeep.core.tasks.base import Scored, Table
from widedeep.core.tasks.constant import no_better_than_constant
from widedeep.core.tasks.metrics import WeightedMean
from widedeep.data.splits.folder import Splits
from widedeep.data.splits.parts import stored_types
from widedeep.data.values.columns import LackingColumnError
from widedeep.data.widening import widened
from widedeep.evaluation.caveats import (
    NOTES_FILE,
    WARNINGS_FILE,
    decision_notes,
    member_notes,
    split_notes,
    validation_warnings,
)
from widedeep.evaluation.estimates import LabelledSample, units_of
from widedeep.evaluation.evaluator import evaluator_of
from widedeep.evaluation.explain.summary import draw_summary, summarize
from widedeep.evaluation.plots import draw_curve, draw_learning_curve
from widedeep.evaluation.promises import measure_promises
from widedeep.evaluation.segments.division import SegmentColumns
from widedeep.evaluation.segments.measure import measure_segments
from widedeep.evaluation.segments.plot import draw_segments
from widedeep.evaluation.segments.report import SEGMENTS_FILE, SegmentReport
from widedeep.evaluation.segments.uncertainty import estimate_mean
from widedeep.serving.folder import ModelFolder
from widedeep.serving.predictor import LabelledLogits, Predictor
from widedeep.serving.sample import sample_rows, sample_size
from widedeep.serving.writers import guard_formulas

_EXPLAINED_ROWS = 2000
_CONFIDENCE, _DEVIATIONS = 0.95, 1.96


def evaluate(
    model: ModelFolder, splits: Splits, out: Path, settings: ReportConfig | None = None, root: Path = Path()
) -> dict[str, dict[str, float]]:
    """Writes metrics.json, segments.json and .csv, notes.txt, warnings.txt, learning.csv, plots/ and their curves/.

    `settings` are by default the model's own. `root` holds the source files, for a segment's column that is no input.
    """
    history = model.record.history
    metrics = {"validation": history.best.metrics if history else {}, "test": {}}
    scorer, evaluator = Predictor(model.holdout), evaluator_of(model.config.data)
    warnings = [*model.config.leak_warnings, *validation_warnings(scorer, splits)]
    own_notes: Sequence[str] = ()
    with atomic_folder(out) as draft:
        if history:
            curve = pl.DataFrame(history.learning_curve()).cast(pl.Float64)
            curve.write_csv(draft / "learning.csv")
            draw_learning_curve(curve, history.metric, history.best.epoch, draft / "plots" / "learning.png")
        if splits.rows("test"):
            scored, further, caveats, own_notes = evaluator.test(scorer, splits, draft)
            warnings += caveats
            if scored:
                metrics["test"] = scorer.metrics(scored) | further
                warnings += no_better_than_constant("the test split", model.task, *scored)
                _write_curves(
                    scorer.task.curves(Scored(scorer.task, scored.labels, scored.logits), scored.weights), draft
                )
                sample, logits = _sample(scorer.folder, scored, splits), scored.logits.astype(np.float64)
                metrics["test"] |= _promised_ranges(sample, logits)
                broken = (own for own in measure_promises(sample, logits, _CONFIDENCE) if not own.holds)
                warnings += [f"On the test split, the model has {promise}." for promise in broken]
                columns = SegmentColumns(scorer.folder, (settings or model.config.report).segments)
                warnings += _gather(columns, scorer.folder, splits, root, draft)
                _write_segments(measure_segments(sample, logits, columns), draft)
        if history and history.best.known:
            metrics["validation_known"] = history.best.known
        if known := evaluator.known(scorer, splits):
            metrics["test_known"] = scorer.metrics(known)
        notes = [*decision_notes(model, metrics), *split_notes(model), *own_notes, *member_notes(model)]
        write_text(draft / NOTES_FILE, "".join(f"{note}\n" for note in notes))
        _explain_model(scorer, splits, draft)
        # JSON has no NaN, so an undefined metric is null there.
        stored = {
            split: {k: None if math.isnan(v) else v for k, v in found.items()} for split, found in metrics.items()
        }
        write_json(draft / "metrics.json", stored)
        write_text(draft / WARNINGS_FILE, "".join(f"{warning}\n" for warning in [*splits.warnings, *warnings]))
    return metrics


def _gather(columns: SegmentColumns, model: ModelFolder, splits: Splits, root: Path, out: Path) -> Iterator[str]:
    """Add the test rows to `columns`. One that can't be had only gets a warning, as the model is trained by now."""
    data = model.config.data
    further = {name: kind for name, kind in columns.types.items() if name not in stored_types(data)}
    with tempfile.TemporaryDirectory(dir=out) as scratch:
        while further:
            try:
                splits = widened(splits, data, further, root, Path(scratch, "splits"))
                break
            except InputError as error:
                name = error.column if isinstance(error, LackingColumnError) else None
                further = {n: kind for n, kind in further.items() if n != name} if name in further else {}
                yield f"report.segments: {error.replace(fix='') if name else error}"  # it was not renamed
        if names := [name for name in columns.types if name in further or name in stored_types(data)]:
            for batch in splits.batches("test", names):
                columns.add(batch)


def _sample(model: ModelFolder, scored: LabelledLogits, splits: Splits) -> LabelledSample:
    units = np.arange(len(scored.weights))
    if name := model.config.data.unit_column:
        units = units_of(pl.concat(batch[name] for batch in splits.batches("test", [name])))
    return LabelledSample(model.task, scored.labels, scored.weights, units)


def _promised_ranges(sample: LabelledSample, logits: np.ndarray) -> dict[str, float]:
    """METRIC_low and METRIC_high: the 95% interval of each share that the model's decision promises."""
    ranges: dict[str, float] = {}
    units = sample.units if sample.units.max() + 1 < len(sample.units) else None
    for name in sample.task.decision.promises if sample.task.decision else ():
        mean = sample.by_weights(name, logits)
        if isinstance(mean, WeightedMean) and (weights := sample.weights * mean.counted).any():
            bounds = estimate_mean(mean.values, weights, units, None).bounds(_DEVIATIONS)
            ranges |= zip((f"{name}_low", f"{name}_high"), bounds or (), strict=False)
    return ranges


def _write_segments(report: SegmentReport, out: Path) -> None:
    if report.segments:
        write_text(out / SEGMENTS_FILE, report.model_dump_json(indent=1) + "\n")
        guarded = (guard_formulas(column) if column.dtype == pl.String else column for column in report.table())
        write_text(out / "segments.csv", pl.DataFrame(list(guarded)).write_csv())
        draw_segments(report, "the test split", out / "plots" / "segments.png")


def _write_curves(curves: dict[str, Table], out: Path) -> None:
    """Those of one of several targets are named TARGET/CURVE, and so get a folder."""
    for name, columns in curves.items():
        table = pl.DataFrame(columns)
        write_json(out / "curves" / f"{name}.json", table.to_dicts())
        draw_curve(name.rpartition("/")[2], table, out / "plots" / f"{name}.png")


def _explain_model(scorer: Predictor, splits: Splits, out: Path) -> None:
    """Never on test rows, as people choose features by these pictures."""
    split = "validation" if splits.rows("validation") else "train"
    rows = sample_rows(splits.batches(split), sample_size(scorer.folder, _EXPLAINED_ROWS))
    if rows.height < 2:
        return
    summary = summarize(scorer, rows)
    write_json(out / "curves" / "importance.json", summary.importance.to_dicts())
    write_json(out / "curves" / "wide_weights.json", summary.wide_weights.to_dicts())
    draw_summary(
        summary, "training" if split == "train" or scorer.folder.record.cross_validation else split, out / "plots"
    )
