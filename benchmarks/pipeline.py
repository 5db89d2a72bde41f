"""The cost of `dvc repro` on the census, cold and with nothing to do, and of `widedeep --help`."""

import argparse
import statistics
import sys

from benchmarks.harness import census_project, measure, median_and_range, verdict

_IDLE_RUNS = 5  # they are short, so a single one is mostly noise


def one_round() -> dict[str, float]:
    importing = measure([sys.executable, "-c", "import tensorflow"])
    with census_project() as root:
        cold, *idle = (measure(["dvc", "repro"], root) for _ in range(1 + _IDLE_RUNS))
    if idle[0].output.count("Running stage") != 1:
        raise SystemExit(f"The second run had work to do:\n{idle[0].output}")
    return {
        "import tensorflow, s": importing.seconds,
        "cold dvc repro, s": cold.seconds,
        "cold dvc repro, peak MiB": cold.peak_mib,
        "dvc repro with nothing to do, s": statistics.median(run.seconds for run in idle),
        "widedeep --help, s": measure(["widedeep", "--help"]).seconds,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = [one_round() for _ in range(parser.parse_args().rounds)]
    for name in rounds[0]:
        print(f"{name:34}{median_and_range([found[name] for found in rounds], 2)}")
    importing, cold, memory, idle, help_ = (statistics.median(found[name] for found in rounds) for name in rounds[0])
    verdict("cold run, in imports of TensorFlow", cold / importing, at_most=8)
    verdict("cold run, peak MiB", memory, at_most=2048)
    verdict("nothing to do, s", idle, at_most=3)
    verdict("--help, s", help_, at_most=0.5)
