"""The cost of `dvc repro` on the census, cold and with nothing to do, and of `widedeep --help`."""

import argparse
import os
import statistics
import sys
from functools import partial
from pathlib import Path

from benchmarks.harness import REPOSITORY, census_project, interleave, measure, median_and_range, verdict

_IDLE_RUNS = 3  # they are short, so a single one is mostly noise


def one_round(checkout: Path, commands: Path) -> dict[str, float]:
    run = partial(measure, env={"PATH": f"{commands}{os.pathsep}{os.environ['PATH']}"})
    with census_project(checkout) as root:
        cold, *idle = (run([commands / "dvc", "repro"], root) for _ in range(1 + _IDLE_RUNS))
    if idle[0].output.count("Running stage") != 1:
        raise SystemExit(f"The second run had work to do:\n{idle[0].output}")
    return {
        "cold dvc repro, s": cold.seconds,
        "cold dvc repro, peak MiB": cold.peak_mib,
        "dvc repro with nothing to do, s": statistics.median(run.seconds for run in idle),
        "widedeep --help, s": run([commands / "widedeep", "--help"]).seconds,
    }


def medians(title: str, rounds: list[dict[str, float]]) -> list[float]:
    print(title)
    for name in rounds[0]:
        print(f"  {name:34}{median_and_range([found[name] for found in rounds], 2)}")
    return [statistics.median(found[name] for found in rounds) for name in rounds[0]]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--against", type=Path, help="a checkout of the first release, after `make install`")
    given = parser.parse_args()
    contenders = {"this checkout": partial(one_round, REPOSITORY, Path(sys.executable).parent)}
    if given.against:
        contenders[str(given.against)] = partial(one_round, given.against, given.against.resolve() / ".venv" / "bin")
    (cold, memory, idle, help_), *others = (medians(*found) for found in interleave(contenders, given.rounds).items())
    for other in others:
        verdict("cold run, as a share of the other's", cold / other[0], at_most=22 / 34)
    verdict("cold run, peak MiB", memory, at_most=2048)
    verdict("nothing to do, s", idle, at_most=3)
    verdict("--help, s", help_, at_most=0.5)
