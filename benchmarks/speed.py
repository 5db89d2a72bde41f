"""Steady training speed beside the peers: `make bench`, which also makes their environments."""

import argparse
import itertools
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
_LIMIT = "dense layers alone"
# Those with an environment of their own: the module, and the shapes that it can train.
_PEERS = {
    "Estimator": ("estimator", ("small", "clicks")),
    "RealMLP": ("realmlp", ("ensemble",)),
    "SASRec": ("sasrec", ("recommender",)),
}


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


def fastest_way(shape: str) -> str:
    """Of running the dense layers. It is then timed afresh, as the best of several noisy times is too good."""
    choices = [("ops", "xla"), ("all-threads", "one-thread")] + [("stacked", "apart")] * (SHAPES[shape].members > 1)
    with ExitStack() as stack:
        ways = map(",".join, itertools.product(*choices))
        contenders = {way: Contender(stack, sys.executable, "dense_only", shape, way) for way in ways}
        for contender in contenders.values():
            contender.result()
        speeds = {way: statistics.median(speed for speed, _ in runs) for way, runs in interleave(contenders, 3).items()}
    print(f"\n{shape}, {_LIMIT}: {'; '.join(f'{way} {speed:.0f}' for way, speed in speeds.items())}", flush=True)
    return max(speeds, key=speeds.__getitem__)


def compare(shape: str, options: argparse.Namespace) -> None:
    way = fastest_way(shape)
    with ExitStack() as stack:
        contenders = {
            "widedeep": Contender(stack, sys.executable, "product", shape),
            _LIMIT: Contender(stack, sys.executable, "dense_only", shape, way),
        }
        if shape in AHEAD_OF_ESTIMATOR and not options.quick:
            contenders["widedeep, bfloat16"] = Contender(stack, sys.executable, "product_bfloat16", shape)
            contenders["Keras 3 fit"] = Contender(stack, sys.executable, "plain_keras", shape)
        if shape == "clicks" and not options.quick:
            for rows in (10_000, 1_000_000):
                contenders[f"widedeep, tables of {rows:,}"] = Contender(stack, sys.executable, "product", shape, rows)
        for name, (module, shapes) in _PEERS.items():
            if shape in shapes and options.peers and (python := options.peers / module / "bin" / "python").exists():
                contenders[name] = Contender(stack, python, module, shape)
        for contender in contenders.values():
            contender.result()
        results = interleave(contenders, options.rounds)

    print(f"{shape}: thousands of rows a second, median (range); peak MiB")
    speeds = {name: statistics.median(speed for speed, _ in runs) for name, runs in results.items()}
    for name, runs in results.items():
        print(f"  {name:32}{median_and_range([speed for speed, _ in runs]):26}{runs[-1][1]:8,.0f}")
    targets = {_LIMIT: 0.75, "Keras 3 fit": 6 if shape == "clicks" else 1}
    targets = targets | {"Estimator": AHEAD_OF_ESTIMATOR[shape]} if shape in AHEAD_OF_ESTIMATOR else {}
    for name in filter(lambda name: not name.startswith("widedeep"), speeds):
        if name in targets:
            verdict(f"times {name}", speeds["widedeep"] / speeds[name], at_least=targets[name])
        else:
            print(f"times {name}: {speeds['widedeep'] / speeds[name]:.3g}", flush=True)
    if shape == "clicks" and not options.quick:
        slowdown = speeds["widedeep, tables of 10,000"] / speeds["widedeep, tables of 1,000,000"]
        verdict("time of a step with tables 100 times larger", slowdown, at_most=2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--peers", type=Path, help="a folder with an environment for any of peers/*.txt, by its name")
    parser.add_argument("--quick", action="store_true", help="without Keras, bfloat16 and the other sizes of tables")
    arguments = parser.parse_args()
    for name in arguments.shapes:
        compare(name, arguments)
