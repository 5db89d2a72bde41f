"""What the parent run of a study or a grid holds, all of it worked out from its children."""

import shlex
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

from widedeep.core.config.project import Project
from widedeep.core.files import write_json
from widedeep.core.markdown import as_text
from widedeep.core.terminal import say
from widedeep.tracking import tags
from widedeep.tracking.groups import Group
from widedeep.tracking.run_queries import RunSummary
from widedeep.workflows.sweeps.gains import Gains
from widedeep.workflows.sweeps.leaderboard import Leaderboard, ranked
from widedeep.workflows.sweeps.names import short_value
from widedeep.workflows.sweeps.plots import draw_sweep

FORMAT_VERSION = 1
_LEADERS_SHOWN = 5


def mark_best(group: Group, metric: str) -> None:
    """Point the parent at its best trial, so that even a killed sweep can be adopted."""
    best = best_of(group.children(), metric)
    group.parent.set_tags({tags.STUDY_METRIC: metric, tags.BEST_RUN: best.id if best else None})
    if best:  # MLflow compares runs only by a metric that all of them have, and people select the parent too
        group.parent.log_metrics({key: value for key, value in best.metrics.items() if key.startswith("validation/")})


def best_of(children: Sequence[RunSummary], metric: str) -> RunSummary | None:
    """The best finished trial. A tie goes to the earlier one, and so to the current config."""
    finished = [child for child in children if child.state == "finished" and child.score(metric) is not None]
    return next(iter(ranked(finished, metric)), None)


def summarize(project: Project, group: Group, metric: str, log_scaled: Collection[str] = ()) -> Gains | None:
    """Log each trial's gain and, to the parent run, the scores by trial, the pictures, study.json and a description."""
    mark_best(group, metric)
    children = group.children()
    if not (best := best_of(children, metric)):
        return None
    if gains := Gains.of(project, children, metric, anew=True):
        gains.log(group.parent.store)
    scored = [child for child in children if child.score(metric) is not None]
    _log_history(group, metric, scored, best)
    trials = [
        {"number": c.number, "run_id": c.id, "state": c.state, "score": c.score(metric), "values": c.values}
        for c in children
    ]
    with tempfile.TemporaryDirectory() as scratch:
        importances = draw_sweep(scored, metric, log_scaled, folder := Path(scratch))
        content = {"format_version": FORMAT_VERSION, "metric": metric, "best": trials[children.index(best)]}
        write_json(folder / "study.json", content | {"importances": importances, "trials": trials})
        group.parent.log_folder(folder, None)
    group.parent.set_tags({tags.DESCRIPTION: _description(group, best, metric, gains)})
    return gains


def _log_history(group: Group, metric: str, scored: Sequence[RunSummary], best: RunSummary) -> None:
    logged, key = group.parent.logged_steps(f"trials/{metric}"), f"validation/{metric}"
    for index, trial in enumerate(scored):
        if trial.number not in logged:
            leader = best_of(scored[: index + 1], metric)
            so_far = {f"best/{metric}": leader.metrics[key]} if leader else {}
            group.parent.log_metrics({f"trials/{metric}": trial.metrics[key]} | so_far, trial.number)
    # A slow trial with an early number may have ended since the later steps were logged.
    group.parent.log_metrics({f"best/{metric}": best.metrics[key]}, scored[-1].number)


def _description(group: Group, best: RunSummary, metric: str, gains: Gains | None) -> str:
    lines = [f"**Best: trial {best.number}**, validation {metric} {best.score(metric):.5g}", ""]
    lines += [as_text(gains.verdict(best)), ""] if gains else []
    lines += [f"- {as_text(key)}: {as_text(short_value(value))}" for key, value in best.values.items()]
    return "\n".join([*lines, "", f"To keep it: widedeep adopt {as_text(shlex.quote(group.name))}"])[:5000]


def print_best(group: Group, metric: str, gains: Gains | None) -> None:
    """Print the leaders, and how to adopt the best."""
    children = group.children()
    if not (best := best_of(children, metric)):
        return
    Leaderboard.of(children, metric, _LEADERS_SHOWN, gains).show()
    name = shlex.quote(group.name)
    say(f"The best is run {best.id[:8]} ({best.name}), with validation {metric} {best.score(metric):.5g}.")
    if gains:
        say(gains.verdict(best))
    say(f"Compare with widedeep ui or widedeep runs {name}. Keep it with: widedeep adopt {name}")
    if gains and not gains.problem:
        say(f"To mix the best trials instead: widedeep adopt {name} --ensemble")
