"""What the parent run of a study or a grid holds, all of it worked out from its children."""

import json
import shlex
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

from widedeep.config.metrics import higher_is_better
from widedeep.support.files import write_json
from widedeep.support.markdown import as_text
from widedeep.support.terminal import say
from widedeep.tracking import tags
from widedeep.tracking.groups import Group, number_of
from widedeep.tracking.listing import Listed
from widedeep.tuning.leaderboard import Leaderboard, ranked
from widedeep.tuning.naming import short_value
from widedeep.tuning.plots import Point, draw_history, draw_importances, draw_parallel_coordinates, importances

FORMAT_VERSION = 1
_LEADERS_SHOWN = 5


def mark_best(group: Group, metric: str) -> None:
    """Point the parent at its best trial, so that even a killed sweep can be adopted."""
    best = _best(group.children(), metric)
    group.parent.set_tags({tags.STUDY_METRIC: metric, tags.BEST_RUN: best.id if best else None})


def _best(children: Sequence[Listed], metric: str) -> Listed | None:
    """Of equals the earliest, which is the current config."""
    finished = [child for child in children if child.state == "finished" and child.score(metric) is not None]
    return next(iter(ranked(finished, metric)), None)


def summarize(group: Group, metric: str, log_scaled: Collection[str] = ()) -> None:
    mark_best(group, metric)
    children = group.children()
    if not (best := _best(children, metric)):
        return
    points = [
        Point(number_of(child), _values(child), score, child.state == "pruned", child is best)
        for child in children
        if (score := child.score(metric)) is not None
    ]
    _log_history(group, metric, points)
    weights = importances(points, metric, log_scaled)
    trials = [
        {"number": number_of(c), "run_id": c.id, "state": c.state, "score": c.score(metric), "values": _values(c)}
        for c in children
    ]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        content = {"format_version": FORMAT_VERSION, "metric": metric, "best": trials[children.index(best)]}
        write_json(folder / "study.json", content | {"importances": weights, "trials": trials})
        draw_history(points, metric, folder / "history.png")
        draw_parallel_coordinates(points, metric, log_scaled, folder / "parallel_coordinates.png")
        if weights:
            draw_importances(weights, metric, folder / "importances.png")
        group.parent.log_folder(folder, None)
    group.parent.set_tags({tags.DESCRIPTION: _description(group, best, metric)})


def _values(child: Listed) -> dict[str, object]:
    return json.loads(child.tags[tags.TRIAL_VALUES])


def _log_history(group: Group, metric: str, points: Sequence[Point]) -> None:
    logged, better = group.logged_steps(f"trials/{metric}"), max if higher_is_better(metric) else min
    for point in points:
        if point.number not in logged:
            so_far = [other.score for other in points if other.number <= point.number and not other.is_pruned]
            best = {f"best/{metric}": better(so_far)} if so_far else {}
            group.parent.log_metrics({f"trials/{metric}": point.score} | best, point.number)
    # A slow trial with an early number may have ended since the later steps were logged.
    group.parent.log_metrics({f"best/{metric}": next(p.score for p in points if p.is_best)}, points[-1].number)


def _description(group: Group, best: Listed, metric: str) -> str:
    lines = [f"**Best: trial {number_of(best)}**, validation {metric} {best.score(metric):.5g}", ""]
    lines += [f"- {as_text(key)}: {as_text(short_value(value))}" for key, value in _values(best).items()]
    return "\n".join([*lines, "", f"To keep it: widedeep adopt {as_text(shlex.quote(group.name))}"])[:5000]


def conclude(group: Group, metric: str) -> None:
    children = group.children()
    if not (best := _best(children, metric)):
        return
    Leaderboard.of(children, metric, _LEADERS_SHOWN).show()
    name = shlex.quote(group.name)
    say(f"The best is run {best.id[:8]} ({best.name}), with validation {metric} {best.score(metric):.5g}.")
    say(f"Compare with widedeep ui or widedeep runs {name}. Keep it with: widedeep adopt {name}")
