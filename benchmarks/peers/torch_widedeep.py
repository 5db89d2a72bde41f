"""pytorch-widedeep as its README uses it: Wide, TabMlp and Trainer. PyTorch has no FTRL, so both sides use Adagrad."""

import numpy as np
import torch
from pytorch_widedeep import Trainer
from pytorch_widedeep.models import TabMlp, Wide, WideDeep

from benchmarks.peers import serve, timed
from benchmarks.shapes import DEEP_RATE, generate


def trainer(shape):
    ids, numbers, labels = generate(shape)
    rows = shape.rows // 8 if shape.table_rows > 10_000 else shape.rows // 2
    categories, values = [f"c{i}" for i in range(shape.id_columns)], [f"n{i}" for i in range(shape.numbers)]
    deep = TabMlp(
        column_idx={name: index for index, name in enumerate(categories + values)},
        cat_embed_input=[(name, shape.table_rows, shape.width) for name in categories],
        continuous_cols=values,
        mlp_hidden_dims=list(shape.hidden_units),
        mlp_dropout=0.0,
    )
    model = WideDeep(wide=Wide(shape.id_columns * shape.table_rows), deeptabular=deep)
    optimizer = torch.optim.Adagrad(model.parameters(), DEEP_RATE)
    fitting = Trainer(model, objective="binary", optimizers=optimizer, verbose=0, num_workers=0)
    # Its id 0 is padding.
    inputs = {
        "X_wide": (ids + 1 + np.arange(shape.id_columns) * shape.table_rows)[:rows],
        "X_tab": np.hstack([ids + 1, numbers])[:rows].astype(np.float32),
    }
    return timed(rows, lambda: fitting.fit(**inputs, target=labels[:rows], n_epochs=1, batch_size=shape.batch_size))


if __name__ == "__main__":
    serve(trainer)
