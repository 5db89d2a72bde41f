"""RecTools' SASRec with its default network. One pass over a user's sequence learns from all of their events."""

import logging

import pandas as pd
from rectools.dataset import Dataset
from rectools.models import SASRecModel

from benchmarks.peers import serve, timed
from benchmarks.shapes import generate_events


def trainer(shape):
    logging.disable(logging.WARNING)
    events = pd.DataFrame(generate_events(shape)).set_axis(["user_id", "item_id", "datetime"], axis=1)
    dataset = Dataset.construct(events.assign(datetime=pd.to_datetime(events["datetime"], unit="s"), weight=1.0))
    model = SASRecModel(session_max_len=10, loss="sampled_softmax", n_negatives=shape.negatives, verbose=0)
    return timed(shape.rows, lambda: model.fit_partial(dataset, 1, 1))


if __name__ == "__main__":
    serve(trainer)
