"""The gate's rules: on the two models' scores, and on whether the champion's callers could use the candidate.

A comparison with NaN is false, and each rule passes only on a true one.
"""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from widedeep.core.config.data import DataConfig
from widedeep.core.config.input_type import InputType
from widedeep.core.config.promotion import PromotionConfig
from widedeep.core.config.validation import flatten
from widedeep.core.tasks import higher_is_better
from widedeep.data.examples import examples_of
from widedeep.data.values.problems import shown
from widedeep.evaluation.estimates import MIN_UNITS, LabelledSample, calibration_error, gain_interval, mean_and_error
from widedeep.evaluation.evaluator import FurtherScores
from widedeep.evaluation.promises import measure_promises
from widedeep.serving.folder import ModelFolder
from widedeep.tracking.gate.verdict import Check

_MAX_SLICES_NAMED = 3


def check_floors(sample: LabelledSample, logits: np.ndarray, rules: PromotionConfig) -> Iterator[Check]:
    metrics = sample.metrics(logits)
    if rules.beat_constant:
        metric = sample.task.baseline_metric
        value, constant = metrics[metric], sample.metrics(sample.constant_logits())[metric]
        detail = f"{metric} {value:.5g}; the best constant prediction has {constant:.5g}"
        yield Check.of("beats a constant", value < constant, detail, candidate=value, constant=constant)
    for metric, floor in rules.floors.items():
        value, is_score = metrics[metric], higher_is_better(metric)
        detail = f"{metric} {value:.5g}; it must be at {'least' if is_score else 'most'} {floor:g}"
        is_met = value >= floor if is_score else value <= floor
        yield Check.of(f"floor on {metric}", is_met, detail, candidate=value, floor=floor)


def check_promises(sample: LabelledSample, logits: np.ndarray, rules: PromotionConfig) -> Iterator[Check]:
    """A promise of the `decision` settings fails only if it is missed by more than chance explains."""
    measured = {promise.metric: promise for promise in measure_promises(sample, logits, rules.confidence)}
    for metric in sample.task.decision.promises if sample.task.decision else ():
        if own := measured.get(metric):
            figures = {"candidate": own.value, "least": own.least, "most": own.most, "margin": own.margin}
            yield Check.of(f"promised {metric}", own.holds, str(own), **figures)
        else:
            yield Check.skipped(f"promised {metric}", "none of these rows counts towards it")


def comparison_name(rules: PromotionConfig) -> str:
    return "proven gain" if rules.require_gain else "no worse"


def check_comparison(
    sample: LabelledSample,
    candidate: np.ndarray,
    champion: np.ndarray,
    rules: PromotionConfig,
    rival: LabelledSample | None = None,
) -> Check:
    """`rival` holds the champion's rows and its decision, if it has its own."""
    rule, metric = comparison_name(rules), rules.metric_for(sample.task)
    if few := sample.too_few_units():
        return Check.of(rule, False, f"{few} are too few to compare on. Give {MIN_UNITS} or more with --data")
    if rival and metric == "average_loss" and not np.array_equal(rival.labels, sample.labels):
        detail = "average_loss can't compare models that rank different items. Set promotion.metric=ndcg_at_10"
        return Check.of(rule, False, detail)
    new, old = sample.metrics(candidate)[metric], (rival or sample).metrics(champion)[metric]
    gain, low, high = gain_interval(sample, candidate, champion, metric, rules.confidence, rival)
    needed = 0.0 if rules.require_gain else -rules.allowed_loss(metric, old)
    is_met = low > 0 if rules.require_gain else low >= needed
    detail = (
        f"{metric} {new:.5g} against {old:.5g}: a gain of {gain:+.3g}, and at least {low:+.3g} with "
        f"{rules.confidence * 100:g}% confidence; {'over 0' if rules.require_gain else f'{needed:+.3g}'} is needed"
    )
    if not is_met and gain > needed:
        detail += ". More rows" + ("" if rules.require_gain else ", or a wider promotion.margin,") + " could settle it"
    return Check.of(rule, is_met, detail, candidate=new, champion=old, gain=gain, low=low, high=high, needed=needed)


def check_decisions(
    candidate: tuple[LabelledSample, np.ndarray], champion: tuple[LabelledSample, np.ndarray], rules: PromotionConfig
) -> Iterator[Check]:
    """By the metrics that `decision` adds, such as the cost. A metric of ranks can't see a bad threshold."""
    task = candidate[0].task
    for metric in (metric for key in task.wanted.given for metric in task.decisions[key]):
        if metric.higher_is_better is not None and metric.name != rules.metric:
            yield check_further(FurtherScores(metric.name, candidate, champion), rules, metric.name)


def changed_decision(candidate: ModelFolder, champion: ModelFolder) -> list[str]:
    """A warning if callers will get other decisions on purpose."""
    new, old = (flatten(model.config.decision.plain()) for model in (candidate, champion))
    values = {
        key: [f"{own[key]:g}" if own[key] else "off" for own in (new, old)] for key in new if new[key] != old[key]
    }
    changes = "; ".join(f"decision.{key} is {now}, not {before}" for key, (now, before) in values.items())
    charged = " Both are charged the candidate's costs." if candidate.config.decision.costs else ""
    return [f"Each model is scored by its own decision, and the candidate's {changes}.{charged}"] if changes else []


def check_further(scores: FurtherScores, rules: PromotionConfig, metric: str | None = None) -> Check:
    """By default by their task's usual metric. As with a slice, only a proven loss beyond the margin fails."""
    rule, (sample, candidate), (rival, champion) = scores
    if few := sample.too_few_units():
        return Check.skipped(rule, f"{few} are too few to compare on")
    usual = rules.model_copy(update={"metric": metric, "margin": None})
    metric = usual.metric_for(sample.task)
    new, old = sample.metrics(candidate)[metric], rival.metrics(champion)[metric]
    gain, _, high = gain_interval(sample, candidate, champion, metric, rules.confidence, rival)
    detail = f"{metric} {new:.5g} against {old:.5g}: a gain of {gain:+.3g}, and at most {high:+.3g} with "
    is_met = high >= 0 or gain >= -usual.allowed_loss(metric, old)
    return Check.of(rule, is_met, f"{detail}{rules.confidence * 100:g}% confidence", candidate=new, champion=old)


def check_calibration(
    sample: LabelledSample, candidate: np.ndarray, champion: np.ndarray | None, limit: float
) -> Check:
    """Over the limit, it is enough to be no worse than the champion, since refusing would keep the worse model."""
    figures = {"candidate": calibration_error(sample, candidate), "limit": limit}
    detail = f"off by {figures['candidate']:.1%} of the labels' spread; the limit is {limit:.1%}"
    if champion is not None:
        figures["champion"] = calibration_error(sample, champion)
        detail += f", or the champion's {figures['champion']:.1%}"
    return Check.of("calibration", figures["candidate"] <= max(limit, figures.get("champion", 0)), detail, **figures)


def check_slices(
    sample: LabelledSample,
    candidate: np.ndarray,
    champion: np.ndarray,
    slices: Iterable[tuple[str, np.ndarray]],
    rules: PromotionConfig,
) -> Check:
    """By the loss, which a slice with a single class has too. `slices` gives each one's name and row numbers."""
    from scipy import stats

    before = sample.losses(champion)
    rises, overall = sample.losses(candidate) - before, np.average(before, weights=sample.weights)
    sizeable = []
    for name, rows in slices:
        if len(rows := rows[sample.weights[rows] > 0]) >= rules.slice_rows:
            weights, units = sample.weights[rows], sample.units[rows]
            rise, error = mean_and_error(rises[rows], weights, units)
            loss = np.average(before[rows], weights=weights)
            text = f"{name} (loss {loss + rise:.4g} against {loss:.4g}, on {len(rows):,} rows)"
            sizeable.append((rise, error, max(len(np.unique(units)) - 1, 1), loss, text))
    if not sizeable:
        return Check.skipped("slices", f"no slice has {rules.slice_rows:,} rows")
    # The confidence holds for all slices together, or one of a hundred would always look worse.
    chance, judged = (1 - rules.confidence) / len(sizeable), []
    for rise, error, freedom, loss, text in sizeable:
        least = rise - stats.t.isf(chance, freedom) * error  # Student's, as a slice may hold only a few groups
        # An easy slice's loss can double and still not matter, so its margin is no less than that of all rows.
        judged.append((least - rules.slice_margin * max(loss, overall), rise, text))
    worse = [text for excess, _, text in sorted(judged, reverse=True) if not excess <= 0]
    detail = f"clearly worse in {len(worse) or 'none'} of {len(sizeable)}"
    if worse:
        detail += f": {'; '.join(worse[:_MAX_SLICES_NAMED])}"
    else:
        _, rise, text = max(judged, key=lambda own: own[1])
        detail += f"; it {'lost most' if rise > 0 else 'gained least'} in {text}"
    return Check.of("slices", not worse, detail, slices=len(sizeable), worse=len(worse))


def check_labels(candidate: ModelFolder, champion: ModelFolder) -> Check:
    new, old = (examples_of(model.config.data).describe() | model.task.describe() for model in (candidate, champion))
    changed = [key for key in new if key in old and not _is_same(new[key], old[key], champion.config.data)]
    changes = [f"its {key} is {shown(new[key])}, not {shown(old[key])}" for key in changed]
    classes, earlier = (set(model.statistics.label.classes) for model in (candidate, champion))
    if classes and earlier:
        changes += [f"it adds the classes {shown(sorted(classes - earlier))}"] if classes - earlier else []
        changes += [f"it lacks the classes {shown(sorted(earlier - classes))}"] if earlier - classes else []
    return Check.of("same labels", not changes, "; ".join(changes) or f"both predict {shown(new['label'])}")


def _is_same(new: object, old: object, data: DataConfig) -> bool:
    """Whether two descriptions of a label differ at most in the names of renamed columns."""
    if not (isinstance(new, str) and isinstance(old, str) and data.earlier_names):
        return new == old
    names = "|".join(map(re.escape, sorted(data.other_names, key=len, reverse=True)))
    return len({re.sub(rf"(?<!\w)({names})(?!\w)", lambda m: data.first_name(m[0]), text) for text in (new, old)}) == 1


def check_inputs(candidate: ModelFolder, champion: ModelFolder) -> Check:
    needed, sent = candidate.config.required_types, champion.config.required_types
    others = candidate.config.data.other_names
    sent |= {other: kind for name, kind in sent.items() for other in others.get(name, ())}
    changes = [
        f"it reads {name!r} as {_described(kind)}, not {_described(sent[name])}"
        for name, kind in needed.items()
        if name in sent and not _reads_all_of(kind, sent[name])
    ]
    if added := [name for name in needed if name not in sent]:
        changes.insert(0, f"it needs {', '.join(map(repr, added))}, which the champion's callers don't send")
    return Check.of("same inputs", not changes, "; ".join(changes) or "it needs no input that the champion doesn't")


def check_bounds(candidate: ModelFolder, champion: ModelFolder) -> Iterator[Check]:
    if champion.task.bounds:
        lost = "it has no lower and upper, which the champion's callers get. Set decision.coverage"
        is_kept = bool(candidate.task.bounds)
        yield Check.of("same outputs", is_kept, "it gives lower and upper, as the champion does" if is_kept else lost)


def _reads_all_of(new: InputType, old: InputType) -> bool:
    if new.is_list != old.is_list or (new.is_list and new.delimiter != old.delimiter):
        return False
    if new.item == old.item:
        return new.format == old.format
    return new.item == "text" or (new.item, old.item) == ("number", "integer")


def _described(kind: InputType) -> str:
    split_at = f" split at {kind.delimiter!r}" if kind.is_list else ""
    return kind.type + split_at + (f" in the format {kind.format!r}" if kind.format else "")
