"""Steady training speed beside the peers: `make bench`, which also makes their environments."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.harness import REPOSITORY, interleave, median_and_range, verdict
from benchmarks.shapes import SHAPES

AHEAD_OF_ESTIMATOR = {"small": 2, "clicks": 4}


class Contender:
    """A process that has built its model, and trains when asked. It is idle while another is timed."""

    def __init__(self, stack: ExitStack, python: Path | str, module: str, *arguments: object) -> None:
        command = [str(python), "-m", f"benchmarks.peers.{module}", *map(str, arguments)]
        self._errors = stack.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._errors}
        environment = os.environ | {"PYTHONPATH": str(REPOSITORY / "src"), "HF_HUB_OFFLINE": "1"}
        self._process = stack.enter_context(
            subprocess.Popen(command, cwd=REPOSITORY, env=environment, text=True, **pipes)
        )

    def result(self) -> list[str]:
        for line in self._process.stdout:
            if line.startswith("RESULT"):
                return line.split()[1:]
        self._errors.seek(0)
        raise SystemExit(f"{' '.join(self._process.args)} failed:\n{self._errors.read()[-3000:]}")

    def __call__(self) -> tuple[float, float]:
        """Thousands of rows a second, and peak MiB."""
        print(file=self._process.stdin, flush=True)
        speed, memory = map(float, self.result())
        return speed / 1000, memory


def compare(shape: str, options: argparse.Namespace) -> None:
    with ExitStack() as stack:
        contenders = {
            "widedeep": Contender(stack, sys.executable, "product", shape),
            "widedeep, bfloat16": Contender(stack, sys.executable, "product_bfloat16", shape),
            "dense layers alone": Contender(stack, sys.executable, "dense_only", shape),
            "Keras 3 fit": Contender(stack, sys.executable, "plain_keras", shape),
        }
        if shape == "clicks":
            for rows in (10_000, 1_000_000):
                contenders[f"widedeep, tables of {rows:,}"] = Contender(stack, sys.executable, "product", shape, rows)
        if options.estimator:
            contenders["Estimator"] = Contender(stack, options.estimator, "estimator", shape)
        if options.torch:
            contenders["pytorch-widedeep"] = Contender(stack, options.torch, "torch_widedeep", shape)
        for contender in contenders.values():
            contender.result()
        results = interleave(contenders, options.rounds)

    print(f"\n{shape}: thousands of rows a second, median (range); peak MiB")
    speeds = {name: statistics.median(speed for speed, _ in runs) for name, runs in results.items()}
    for name, runs in results.items():
        print(f"  {name:32}{median_and_range([speed for speed, _ in runs]):26}{runs[-1][1]:8,.0f}")
    targets = {
        "Keras 3 fit": 6 if shape == "clicks" else 1,
        "Estimator": AHEAD_OF_ESTIMATOR[shape],
        "pytorch-widedeep": 1,
    }
    for name in filter(speeds.__contains__, targets):
        verdict(f"times {name}", speeds["widedeep"] / speeds[name], at_least=targets[name])
    if shape == "clicks":
        slowdown = speeds["widedeep, tables of 10,000"] / speeds["widedeep, tables of 1,000,000"]
        verdict("time of a step with tables 100 times larger", slowdown, at_most=2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--estimator", type=Path, help="a Python that has tensorflow-cpu 2.15.1")
    parser.add_argument("--torch", type=Path, help="a Python that has pytorch-widedeep")
    arguments = parser.parse_args()
    for name in arguments.shapes:
        compare(name, arguments)
