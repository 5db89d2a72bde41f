"""What scoring the census model takes: a cold start, memory, disk and rows a second.

python -m benchmarks.shipping [--rounds 5] [--rows 2000000]

It installs scoring/ into a new environment. TensorFlow's figures are for the same model without its ONNX graph.
"""

import argparse
import json
import shutil
import statistics
import sys
from functools import partial

from benchmarks.file_scoring import TRAIN, write_rows
from benchmarks.harness import REPOSITORY, census_project, interleave, measure, median_and_range, verdict


def install_scoring(folder):
    uv, python = [sys.executable, "-m", "uv", "--quiet"], folder / "bin/python"
    measure([*uv, "venv", "--python", sys.executable, folder])
    options = ["--python", python, "--compile-bytecode", "--constraint", REPOSITORY / "constraints.txt"]
    measure([*uv, "pip", "install", *options, "--refresh-package", "widedeep-scoring", REPOSITORY / "scoring"])
    return sum(path.lstat().st_size for path in folder.rglob("*") if not path.is_dir())


def without_graph(model, out):
    shutil.copytree(model, out, ignore=shutil.ignore_patterns("model.onnx"))
    manifest = json.loads((out / "manifest.json").read_text())
    del manifest["files"]["model.onnx"]
    (out / "manifest.json").write_text(json.dumps(manifest))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--rows", type=int, default=2_000_000)
    given = parser.parse_args()

    with census_project() as root:
        measure([sys.executable, "-c", TRAIN], root)
        without_graph(root / "model", root / "earlier")
        size = install_scoring(root / "scoring")
        one, many = write_rows(root, 1), write_rows(root, given.rows)
        commands = {"import tensorflow": [sys.executable, "-c", "import tensorflow"]}
        for name, program, model in (
            ("ONNX Runtime", "widedeep", "model"),
            ("ONNX Runtime, scoring install", root / "scoring/bin/widedeep", "model"),
            ("TensorFlow", "widedeep", "earlier"),
        ):
            for rows, path in (("one row", one), ("all rows", many)):
                commands[f"{name}, {rows}"] = [program, "predict", model, path, "--keep", "id", "-o", "scores.csv"]
        costs = interleave({name: partial(measure, command, root) for name, command in commands.items()}, given.rounds)

    seconds = {name: statistics.median(cost.seconds for cost in found) for name, found in costs.items()}
    peaks = {name: statistics.median(cost.peak_mib for cost in found) for name, found in costs.items()}
    for name, found in costs.items():
        print(f"{name}: {median_and_range([cost.seconds for cost in found], 2)} s, {peaks[name]:,.0f} MiB at the peak")
    rates = {
        name: round(given.rows / (seconds[f"{name}, all rows"] - seconds[f"{name}, one row"]))
        for name in ("ONNX Runtime", "TensorFlow")
    }
    cold = seconds["ONNX Runtime, one row"] / seconds["import tensorflow"]
    verdict("One row from a cold start, over import tensorflow", cold, at_most=0.4)
    verdict("Its peak memory in MiB", peaks["ONNX Runtime, one row"], at_most=300)
    verdict("The scoring environment's files in MB", size / 1e6, at_most=600)
    verdict("Rows a second after start-up, against TensorFlow's", rates["ONNX Runtime"], at_least=rates["TensorFlow"])


if __name__ == "__main__":
    main()
