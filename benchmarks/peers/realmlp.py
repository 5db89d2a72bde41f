"""pytabkit's RealMLP with its defaults, but for the shape's members, layers and batches."""

import logging
import time

import pandas as pd
from pytabkit import RealMLP_TD_Classifier

from benchmarks.peers import serve
from benchmarks.shapes import generate

_EPOCHS = 2


def trainer(shape):
    logging.disable(logging.WARNING)
    ids, numbers, labels = generate(shape)
    rows = pd.DataFrame(ids).astype("category").add_prefix("c").join(pd.DataFrame(numbers).add_prefix("n"))
    settings = {"n_ens": shape.members, "hidden_sizes": list(shape.hidden_units), "batch_size": shape.batch_size}

    def seconds(epochs):
        started = time.perf_counter()
        RealMLP_TD_Classifier(device="cpu", n_epochs=epochs, **settings).fit(rows, labels, rows[:256], labels[:256])
        return time.perf_counter() - started

    # The difference leaves out its preprocessing and initialization.
    return lambda: (_EPOCHS * shape.rows, seconds(1 + _EPOCHS) - seconds(1))


if __name__ == "__main__":
    serve(trainer)
