"""A study of equal, unpruned trials on census: one single-threaded Dask worker against two.

The trials differ only in their seed. The time is the whole command's, from its start to its summary. Each cluster has
run a trial before, so its workers have imported TensorFlow and hold the data, as those of a standing cluster do. The
scheduler and the command share the machine with the workers.
"""

import argparse
import itertools
import statistics
from contextlib import ExitStack

from benchmarks.harness import census_project, interleave, measure, median_and_range, verdict
from tests.services.dask_cluster import dask_cluster


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=8)
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    names = itertools.count()
    with census_project() as root, ExitStack() as stack:
        addresses = {n: stack.enter_context(dask_cluster(root.parent / f"dask-{n}", n)).address for n in (1, 2)}

        def study(workers: int, trials: int = options.trials, epochs: int = options.epochs) -> float:
            search = ["hydra/sweeper=optuna", "hydra/sweeper/pruner=none", "seed=range(0,1000)"]
            search += [f"hydra.sweeper.n_trials={trials}", f"hydra.sweeper.study_name=study-{next(names)}"]
            equal = [f"training.max_epochs={epochs}", "training.patience=null"]
            launcher = ["hydra/launcher=dask", f"hydra.launcher.address={addresses[workers]}"]
            return measure(["widedeep", "train", "-m", *search, *equal, *launcher], root).seconds

        for workers in addresses:
            study(workers, trials=workers, epochs=1)
        seconds = interleave({"one": lambda: study(1), "two": lambda: study(2)}, options.rounds)
    print(f"{options.trials} trials of {options.epochs} epochs")
    print(f"One worker: {median_and_range(seconds['one'])} s. Two workers: {median_and_range(seconds['two'])} s.")
    speed_up = statistics.median(seconds["one"]) / statistics.median(seconds["two"])
    verdict("Speed of two workers, relative to one", speed_up, at_least=1.6)


if __name__ == "__main__":
    main()
