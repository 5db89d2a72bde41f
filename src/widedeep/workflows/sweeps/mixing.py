"""`widedeep adopt --ensemble`: from a study's trials to the config of one model that mixes their best members."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from widedeep.core.config.mix import MOST_WEIGHT, SHARED
from widedeep.core.config.model import KINDS, NETWORKS
from widedeep.core.config.project import Project
from widedeep.core.config.schema import Config
from widedeep.core.config.validation import validate
from widedeep.core.digests import digest_of
from widedeep.core.errors import InputError
from widedeep.core.tasks import higher_is_better
from widedeep.core.tasks.metrics import format_metric
from widedeep.core.terminal import print_table, say
from widedeep.evaluation.estimates import LabelledSample, joint_margins
from widedeep.model.members.weights import mixing_weights
from widedeep.tracking.run_queries import RunSummary
from widedeep.tracking.runs import metric_key
from widedeep.tracking.store import Store
from widedeep.workflows.experiment import Experiment
from widedeep.workflows.sweeps.adoption import config_of
from widedeep.workflows.sweeps.gains import CONFIDENCE, Gain, reference_of, title_of
from widedeep.workflows.sweeps.leaderboard import ranked
from widedeep.workflows.sweeps.predictions import TrialPredictions
from widedeep.workflows.sweeps.selection import choose_members, cross_validated


class _Trial(NamedTuple):
    run: RunSummary
    config: Config
    predictions: TrialPredictions

    def logits(self) -> dict[str, np.ndarray]:
        """Each member's, on the validation rows and then on any of known groups."""
        splits = [self.predictions.members(split) for split in self.predictions.digests]
        return {name: np.vstack([split[name] for split in splits]) for name in splits[0]}


class _Candidate(NamedTuple):
    """One member of one trial."""

    name: str  # if it becomes an entry of model.mix
    kind: str
    run: RunSummary
    config: Config
    logits: np.ndarray


@dataclass(frozen=True)
class ChosenMix:
    config: Config
    leader: RunSummary  # the trial whose networks become the model's own
    table: list[tuple[str, str, str, str]]  # each member's name, trial, weight and score
    metric: str
    verdict: str

    def show(self) -> None:
        print_table(("member", "trial", "weight", self.metric), self.table, right=("trial", "weight", self.metric))


def choose_mix(project: Project, runs: Sequence[RunSummary], metric: str) -> ChosenMix:
    """`runs` are the trials of one study or grid."""
    trials = _with_predictions(Store.of(project), ranked(sorted(runs, key=lambda run: run.number), metric), metric)
    best = next(trial for trial in trials if trial.run.state == "finished")
    if best.config.model.model_fn:
        raise InputError("Trials with a model_fn can't be mixed.", fix="Adopt the best one, without --ensemble")
    candidates = _candidates(_like(best, trials))
    samples = best.predictions.samples(Experiment(project, best.config), best.run)
    sample, logits = _joined(samples, best.config.known_share), [candidate.logits for candidate in candidates]
    chosen = [(candidates[place], weight) for place, weight in choose_members(sample, logits).items()]
    own_networks = next(c for c in candidates if c.kind == NETWORKS)  # which every model has
    config, members = _config_of_mix(chosen, own_networks)

    # A member by itself has no fallbacks, so where known groups are held out, those rows tell more than new ones.
    split, shown = [*samples.items()][-1]
    rows, metric = slice(-len(shown.weights), None), metric if sample.task.metric(metric) else "average_loss"

    def score(logits: np.ndarray) -> float:
        return shown.by_weights(metric, logits[rows])(shown.weights)

    fixed = [entry.weight for entry in config.model.mix.values()]
    stacked = np.stack([member.logits for member in members.values()])
    weights = mixing_weights(sample.task, stacked, sample.labels, sample.weights, fixed)  # as training will
    table = [
        (name, str(member.run.number), f"{weight:.2f}", format_metric(score(member.logits)))
        for (name, member), weight in zip(members.items(), weights, strict=True)
    ]

    comparable = {trial.run.id: trial for trial in trials if trial.predictions.digests == best.predictions.digests}
    reference = comparable[(reference_of([trial.run for trial in comparable.values()], metric) or best.run).id]
    before, after = _mixed(reference), cross_validated(sample, logits)
    (margin,) = joint_margins(shown, [after[rows]], before[rows], metric, CONFIDENCE)
    gain = Gain((score(after) - score(before)) * (1 if higher_is_better(metric) else -1), float(margin))
    verdict = (
        f"On {split} rows that had no say in the choice, {metric} is {format_metric(score(after))} for such a mix and "
        f"{format_metric(score(before))} for {title_of(reference.run)}. The gain is {gain}{gain.verdict()}"
    )
    return ChosenMix(config, members[NETWORKS].run, table, metric, verdict)


def _with_predictions(store: Store, runs: Sequence[RunSummary], metric: str) -> list[_Trial]:
    scored = [run for run in runs if run.score(metric) is not None]
    if not any(run.state == "finished" for run in scored):
        raise InputError("The study has no finished trial with a validation score.", fix="Continue it first")
    found = ((run, TrialPredictions.fetch(store, run)) for run in scored)
    trials = [_Trial(run, config_of(store, run), predictions) for run, predictions in found if predictions]
    if not any(trial.run.state == "finished" for trial in trials):
        raise InputError(
            "The study's trials kept no predictions to mix, as those of earlier releases and of backtests don't.",
            fix="Run a new study, or adopt the best trial without --ensemble",
        )
    if lacking := len(scored) - len(trials):
        say(f"Left out, as they kept no predictions: {lacking} of {len(scored)} trials.")
    return trials


def _like(best: _Trial, trials: Sequence[_Trial]) -> list[_Trial]:
    """The trials whose members can be in one model with those of the best."""

    def shared(trial: _Trial) -> dict[str, Any]:
        settings = trial.config.model_settings()
        found = {f"{section}.{key}": settings[section][key] for section, keys in SHARED.items() for key in keys}
        del found["model.mix"], found["training.threads"]
        found |= {"data": [settings["data"], trial.predictions.digests], "features": settings["features"]}
        return found | {"model.sides": sorted(trial.config.model.used_sides), "decision": settings["decision"]}

    wanted = shared(best)
    differences = [[key for key, value in shared(trial).items() if value != wanted[key]] for trial in trials]
    if count := sum(map(bool, differences)):
        keys = " or ".join(sorted({key for keys in differences for key in keys}))
        say(f"Left out, as they differ from the best in {keys}, which members share: {count} of {len(trials)} trials.")
    return [trial for trial, keys in zip(trials, differences, strict=True) if not keys]


def _candidates(trials: Sequence[_Trial]) -> list[_Candidate]:
    """Each distinct member once. A pruned trial's networks were stopped, and no config would repeat them."""
    found: dict[str, _Candidate] = {}
    for trial in trials:
        for name, logits in trial.logits().items():
            kind, config = trial.config.model.kind_of(name), trial.config.of_member(name)
            if (kind != NETWORKS or trial.run.state == "finished") and np.isfinite(logits).all():
                own_name = f"{kind}_{trial.run.number}" if name == kind else name
                key = digest_of(kind, _own_settings(config, kind))
                found.setdefault(key, _Candidate(own_name, kind, trial.run, config, logits))
    return list(found.values())


def _own_settings(config: Config, kind: str) -> dict[str, Any]:
    """Those in which two members of this kind can differ."""
    settings = config.model_settings()
    if kind != NETWORKS:
        return {"seed": config.seed, "model": {kind: settings["model"][kind]}}
    own = {name: {k: v for k, v in settings[name].items() if k not in (*KINDS, *keys)} for name, keys in SHARED.items()}
    return {"seed": config.seed, **own}


def _config_of_mix(
    chosen: Sequence[tuple[_Candidate, float]], otherwise: _Candidate
) -> tuple[Config, dict[str, _Candidate]]:
    """The heaviest member of each kind gives the model's own settings, and the others are variants of those."""
    leader = next((member for member, _ in chosen if member.kind == NETWORKS), otherwise)
    settings, members = leader.config.plain(), {NETWORKS: leader}
    for kind in (kind for kind in KINDS if kind != NETWORKS):
        own = next((m for m, _ in chosen if m.kind == kind and m.config.seed == leader.config.seed), None)
        settings["model"][kind] = own and own.config.model.plain()[kind]
        members |= {kind: own} if own else {}
    base, others = validate(settings), [(m, weight) for m, weight in chosen if m is not members.get(m.kind)]
    excess = max(sum(weight for _, weight in others) - MOST_WEIGHT, 0)
    for place, (member, weight) in enumerate(others):
        name = member.name + f"_{place}" * (member.name in members)
        changes = _changes(_own_settings(base, member.kind), _own_settings(member.config, member.kind))
        settings["model"]["mix"][name] = {"kind": member.kind, "weight": round(weight - excess * (not place), 2)}
        settings["model"]["mix"][name] |= changes
        members[name] = member
    return validate(settings), members


def _changes(old: Any, new: Any) -> Any:
    """What, merged into `old`, gives `new`."""
    if not (isinstance(old, dict) and isinstance(new, dict)) or old.get("kind") != new.get("kind"):
        return new
    return {key: _changes(old[key], value) for key, value in new.items() if old[key] != value}


def _joined(samples: dict[str, LabelledSample], known_share: float) -> LabelledSample:
    """New groups and known ones count as they do in training."""
    first, *known = samples.values()
    if not known:
        return first
    (second,) = known
    shares = ((1 - known_share, first), (known_share, second))
    weights = np.hstack([share * part.weights / (part.weights.sum() or 1) for share, part in shares])
    units = np.hstack([first.units, first.units.max() + 1 + second.units])
    return LabelledSample(first.task, np.vstack([first.labels, second.labels]), weights, units)


def _mixed(trial: _Trial) -> np.ndarray:
    """The logits of the trial's own mix, without the fallbacks, like those that it is compared with."""
    members = trial.logits()
    weights = [trial.run.metrics.get(metric_key(f"members/{name}", "weight"), 1.0) for name in members]
    return np.tensordot(weights, np.stack([*members.values()]), 1)
