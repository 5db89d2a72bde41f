"""Several workers under MultiWorkerMirroredStrategy. Each holds all the weights, and applies the same updates."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from widedeep.config.cluster import Cluster
from widedeep.model.optimizers import sum_repeated_rows
from widedeep.support.errors import InputError, WideDeepError
from widedeep.support.terminal import say
from widedeep.training.threads import use_threads
from widedeep.training.watchdog import watching
from widedeep.training.workers import Workers

_PIECE_BYTES = 2**24


@tf.autograph.experimental.do_not_convert
def _all_gather(rows: tf.Tensor) -> tf.Tensor:
    # The copy puts the tensor on this replica's device, without which the collective refuses it.
    return tf.distribute.get_replica_context().all_gather(tf.identity(rows), 0)


class _Collective(Workers):
    def __init__(self, cluster: Cluster) -> None:
        self.position, self.count = cluster.position, len(cluster.addresses)
        self._strategy = tf.distribute.MultiWorkerMirroredStrategy()
        if self._strategy.num_replicas_in_sync != self.count:
            raise InputError("Each worker takes one GPU at most. Choose it with CUDA_VISIBLE_DEVICES.")

    def combine(
        self, loss: Any, gradients: dict[str, Any], statistics: Sequence[Any], share: Any
    ) -> tuple[Any, Mapping[str, Any]]:
        sparse = {name: gradient for name, gradient in gradients.items() if isinstance(gradient, tf.IndexedSlices)}
        dense = {name: gradient for name, gradient in gradients.items() if name not in sparse}
        summed = [loss, *dense.values(), *(share * variable for variable in statistics)]
        # One message carries all that is dense. A worker without rows has NaN where a mean was taken.
        message = tf.where(share > 0, tf.concat([tf.reshape(part, [-1]) for part in summed], 0), 0.0)

        def exchange() -> tuple[tf.Tensor, dict[str, tuple[tf.Tensor, tf.Tensor]]]:
            touched = {
                name: (_all_gather(g.values), _all_gather(tf.cast(g.indices, tf.int64))) for name, g in sparse.items()
            }
            return tf.distribute.get_replica_context().all_reduce("SUM", tf.identity(message)), touched

        total, touched = self._strategy.run(tf.autograph.experimental.do_not_convert(exchange))
        pieces = tf.split(total, [part.shape.num_elements() for part in summed])
        loss, *rest = (tf.reshape(piece, part.shape) for piece, part in zip(pieces, summed, strict=True))
        for variable, average in zip(statistics, rest[len(dense) :], strict=True):
            variable.assign(average, read_value=False)
        whole = {name: sum_repeated_rows(tf.IndexedSlices(*rows)) for name, rows in touched.items()}
        return loss, whole | dict(zip(dense, rest, strict=False))

    def gather(self, array: np.ndarray) -> np.ndarray:
        return self._strategy.run(_all_gather, (tf.constant(array),)).numpy()

    @contextmanager
    def chiefs_file(self, path: Path | None) -> Iterator[Path | None]:
        size = int(self.gather(np.array([path.stat().st_size if path and path.exists() else 0]))[0])
        with ExitStack() as stack:
            if not (self.is_chief and path):
                path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "copy"
            if size:
                with path.open("rb" if self.is_chief else "wb") as file:
                    for start in range(0, size, _PIECE_BYTES):
                        piece = file.read(_PIECE_BYTES) if self.is_chief else b""
                        words = np.frombuffer(piece + bytes(-len(piece) % 8), np.int64)  # collectives take no bytes
                        received = self.gather(words).tobytes()[: size - start]
                        if not self.is_chief:
                            file.write(received)
            yield path if size else None

    def agree_on(self, digest: str) -> None:
        digests = self.gather(np.array([int(digest[:15], 16)]))
        if (digests != digests[0]).any():
            raise InputError(
                f"Worker {np.argmax(digests != digests[0])} has other settings, data or code than the chief. "
                "Give every worker the same commit, files and overrides."
            )


@contextmanager
def joined(cluster: Cluster, threads: int | None) -> Iterator[Workers]:
    # An exchange blocks one of the threads that run ops until its peers' parts arrive, which takes another.
    use_threads(threads, spare=2)
    tf.get_logger().setLevel("ERROR")
    say(f"Worker {cluster.position} of {len(cluster.addresses)} is waiting for the others.")
    with watching(cluster):
        try:
            workers = _Collective(cluster)
        except tf.errors.OpError as error:
            address = cluster.addresses[cluster.position]
            raise InputError(f"TF_CONFIG: this worker can't start at {address}: {error.message[:200]}") from None
        try:
            yield workers
            workers.gather(np.zeros(1))  # a worker that left early would look like a failure to the others
        except (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError) as error:
            raise WideDeepError(
                "The connection to another worker broke. Start all of them again to resume from the checkpoint."
            ) from error
