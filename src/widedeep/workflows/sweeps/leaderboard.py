"""Runs ranked by a validation metric, with the settings in which they differ."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from rich.console import Console
from rich.table import Table

from widedeep.core.tasks import higher_is_better
from widedeep.core.terminal import results, say
from widedeep.tracking import tags
from widedeep.tracking.run_queries import RunSummary, list_runs
from widedeep.tracking.store import Store
from widedeep.tracking.ui import save_view
from widedeep.workflows.sweeps.gains import Gains
from widedeep.workflows.sweeps.names import CURRENT, short_keys, short_value

FORMAT_VERSION = 1
# model.hidden_units says the same, and a group's option shows in the settings that it changes.
_REDUNDANT = re.compile(r"model\.(depth|width_\d+|hidden_units\.\d+)|model|training|algorithm")
_OF_A_VARIANT = re.compile(r"model\.mix\.\w+\.(?!weight$).+")  # its weight is enough to show that a run lacks it
_WIDTH_OF_A_PIPE = 200
_MAX_CELL_LENGTH = 40
_MAX_CHANGES_LISTED = 6


def ranked(runs: Sequence[RunSummary], metric: str) -> list[RunSummary]:
    """The best first, and those without a score last. Equals keep their order."""
    sign = -1 if higher_is_better(metric) else 1
    return sorted(runs, key=lambda run: (run.score(metric) is None, sign * (run.score(metric) or 0)))


@dataclass(frozen=True)
class Leaderboard:
    metric: str
    runs: list[RunSummary]
    total: int
    differing: list[str]  # the keys of the settings that these runs don't share
    gains: Gains | None = None  # of a study's trials

    @classmethod
    def of(
        cls, runs: Sequence[RunSummary], metric: str, limit: int | None = None, gains: Gains | None = None
    ) -> "Leaderboard":
        shown = ranked(runs, metric)[:limit]
        configured = [run.parameters for run in shown if run.parameters and tags.BASELINE not in run.tags]
        keys = sorted({key for parameters in configured for key in parameters if not _REDUNDANT.fullmatch(key)})

        def differs(key: str) -> bool:
            values = {parameters.get(key) for parameters in configured}
            return len(values - {None} if _OF_A_VARIANT.fullmatch(key) else values) > 1

        return cls(metric, shown, len(runs), list(filter(differs, keys)), gains)

    def plain(self, study_names: dict[str, str]) -> dict[str, Any]:
        """The content of `widedeep runs --json`. `study_names` maps a parent run's id to its study's name."""
        runs = [
            {
                "run_id": run.id,
                "name": run.name,
                "study": study_names.get(run.tags.get(tags.PARENT_RUN, "")),
                "state": run.state,
                "started": datetime.fromtimestamp(run.started, UTC).isoformat(timespec="seconds"),
                "score": run.score(self.metric),
                **self._plain_gain(run),
                "epochs": run.metrics.get("epochs"),
                "settings": {key: _parsed(run.parameters[key]) for key in self.differing if key in run.parameters},
            }
            for run in self.runs
        ]
        return {"format_version": FORMAT_VERSION, "metric": self.metric, "differing": self.differing, "runs": runs}

    def _plain_gain(self, run: RunSummary) -> dict[str, float | None]:
        amount, margin = (self.gains and self.gains.by_run.get(run.id)) or (math.nan, math.nan)
        figures = {"gain": amount, "gain_low": amount - margin, "gain_high": amount + margin}
        return {name: figure if math.isfinite(figure) else None for name, figure in figures.items()}

    def show(self, study_names: dict[str, str] | None = None) -> None:
        """Print the table, with a column for each differing setting or, if they don't fit, one that lists them."""
        names, width = short_keys(self.differing), results.width if results.is_terminal else _WIDTH_OF_A_PIPE
        columns = {
            "run": [run.id[:8] for run in self.runs],
            "name": [self._label(run, study_names or {}) for run in self.runs],
            self.metric: ["" if (s := run.score(self.metric)) is None else f"{s:#.5g}" for run in self.runs],
            **({"gain": [str(self.gains.by_run.get(run.id, "")) for run in self.runs]} if self.gains else {}),
            "epochs": [f"{run.metrics['epochs']:.3g}" if "epochs" in run.metrics else "" for run in self.runs],
            "state": [run.state for run in self.runs],
        }
        cells = list(columns.items()) + [(names[k], [_cell(run, k) for run in self.runs]) for k in self.differing]
        fits = sum(max(map(len, [title, *texts])) + 2 for title, texts in cells) <= width
        if not fits:
            cells = [*columns.items(), ("settings, where unlike the first", [self._changes(r) for r in self.runs])]
        table = Table(box=None, pad_edge=False, width=None if fits else width)
        for index, (title, _) in enumerate(cells):
            table.add_column(title, no_wrap=fits or index < len(columns), overflow="fold")
        for row in zip(*(texts for _, texts in cells), strict=True):
            table.add_row(*row)
        Console(width=width, markup=False, highlight=False, emoji=False).print(table)
        if self.total > len(self.runs):
            say(f"These are the best {len(self.runs)} of {self.total} runs.")
        if len({run.tags.get(tags.split_digest("validation")) for run in self.runs} - {None}) > 1:
            say("These runs were validated on different rows, so their scores aren't comparable.")

    @staticmethod
    def _label(run: RunSummary, study_names: dict[str, str]) -> str:
        """A run's name, or STUDY #NUMBER for a trial, whose own name would repeat the settings beside it."""
        if tags.TRIAL not in run.tags:
            return run.mark + _clipped(run.name, 24)
        study = _clipped(study_names.get(run.tags[tags.PARENT_RUN], ""), 20)
        return run.mark + f"{study} #{run.tags[tags.TRIAL]}{' current' * run.name.endswith(CURRENT)}".strip()

    def _changes(self, run: RunSummary) -> str:
        if tags.BASELINE in run.tags:
            return ""
        names, first = short_keys(self.differing), next(r for r in self.runs if tags.BASELINE not in r.tags)
        keys = [key for key in self.differing if run is first or run.parameters.get(key) != first.parameters.get(key)]
        more = f" and {len(keys) - _MAX_CHANGES_LISTED} more" * (len(keys) > _MAX_CHANGES_LISTED)
        by_relevance = sorted(keys, key=lambda key: key.startswith(("features.", "model.mix.")))[:_MAX_CHANGES_LISTED]
        return " ".join(f"{names[key]}={_cell(run, key)}" for key in by_relevance) + more


def save_as_view(store: Store, experiment: str, metric: str) -> None:
    """The leaderboard as a view of MLflow's UI, with the settings that vary most."""
    board = Leaderboard.of([run for run in list_runs(store, experiment) if tags.STUDY not in run.tags], metric)
    by_variety = sorted(board.differing, key=lambda key: -len({run.parameters.get(key) for run in board.runs}))
    save_view(store, experiment, metric, by_variety[:_MAX_CHANGES_LISTED])


def _parsed(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=str)
    except ValueError:
        return text


def _cell(run: RunSummary, key: str) -> str:
    return _clipped(short_value(_parsed(run.parameters[key])), _MAX_CELL_LENGTH) if key in run.parameters else "-"


def _clipped(text: str, length: int) -> str:
    text = "".join(character if character.isprintable() else " " for character in text)
    return text if len(text) <= length else text[: length - 1] + "…"
