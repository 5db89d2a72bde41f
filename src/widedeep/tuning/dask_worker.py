"""What runs on a Dask worker. It only trains, so it needs no project, no store and no credentials.

`train_trial` is a Dask task. The command calls the others through `Client.run`, in the worker's event loop.
"""

import asyncio
import gc
import queue
import shutil
import threading
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from distributed import Worker, get_worker

from widedeep.artifact.folder import ModelFolder, Record
from widedeep.columns.encoded import EncodedData
from widedeep.config.project import Project
from widedeep.config.schema import Config
from widedeep.experiment.fingerprints import code_digest
from widedeep.support.errors import WideDeepError
from widedeep.support.files import remove_unused
from widedeep.training.history import Validation
from widedeep.tuning.trainers import Training, load_libraries, train_here

CHUNK_BYTES = 16 * 2**20
_SECONDS_TO_LISTEN = 2.0
_SECONDS_BETWEEN_LOOKS = 0.5
Message = tuple[str, Any]  # validation, done, error, lost or nothing, and its content


@dataclass(frozen=True)
class Order:
    """One training. `data`, `parent` and `root` are the keys of folders that the worker has received."""

    token: str
    config: Config
    origin: Record
    data: str
    parent: str | None
    root: str


@dataclass(frozen=True)
class _Mailbox:
    loop: asyncio.AbstractEventLoop
    messages: "asyncio.Queue[Message]" = field(default_factory=asyncio.Queue)
    replies: "queue.SimpleQueue[bool]" = field(default_factory=queue.SimpleQueue)  # whether to go on

    def post(self, kind: str, content: Any) -> None:
        self.loop.call_soon_threadsafe(self.messages.put_nowait, (kind, content))


class _Stopped(Exception):
    pass


_mailboxes: dict[str, _Mailbox] = {}
_one_at_a_time = threading.Lock()  # TensorFlow's seeds and threads belong to the process, which commands may share


def _folder(worker: Worker, key: str) -> Path:
    return Path(worker.local_directory) / "widedeep" / key


def code_version() -> str:
    return code_digest("train")


def offer(key: str, dask_worker: Worker) -> str | None:
    """None if the worker has that folder, and otherwise the key of a draft to send it to."""
    if (folder := _folder(dask_worker, key)).exists():
        folder.touch()
        return None
    remove_unused(folder.parent)
    (draft := folder.with_name(uuid.uuid4().hex)).mkdir(parents=True)
    return draft.name


def append(draft: str, name: str, content: bytes, dask_worker: Worker) -> None:
    path = _folder(dask_worker, draft) / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(content)


def keep(draft: str, key: str, dask_worker: Worker) -> None:
    if _folder(dask_worker, key).exists():  # another command has sent it meanwhile
        shutil.rmtree(_folder(dask_worker, draft))
    else:
        _folder(dask_worker, draft).rename(_folder(dask_worker, key))


def read(token: str, name: str, start: int, dask_worker: Worker) -> bytes:
    with (_folder(dask_worker, token) / name).open("rb") as file:
        file.seek(start)
        return file.read(CHUNK_BYTES)


async def open_trial(token: str) -> None:
    _mailboxes[token] = _Mailbox(asyncio.get_running_loop())


async def listen(token: str, go_on: bool) -> Message:
    """The trial's next message, if one comes soon. `go_on` answers the validation that it last reported."""
    if not (mailbox := _mailboxes.get(token)):
        return "lost", None  # a new process has taken over this address
    if go_on:
        mailbox.replies.put(True)
    with suppress(TimeoutError):
        async with asyncio.timeout(_SECONDS_TO_LISTEN):
            return await mailbox.messages.get()
    return "nothing", None


def close_trial(token: str) -> None:
    if mailbox := _mailboxes.pop(token, None):
        mailbox.replies.put(False)


def train_trial(order: Order) -> None:
    if not (mailbox := _mailboxes.get(order.token)):
        return
    worker = get_worker()
    out = _folder(worker, order.token)

    def is_to_go_on() -> bool:
        # Dask cancels the task when the command has gone, but can't stop its thread.
        while (task := worker.state.tasks.get(order.token)) and task.state != "cancelled":
            with suppress(queue.Empty):
                return mailbox.replies.get(timeout=_SECONDS_BETWEEN_LOOKS)
        return False

    def observe(validation: Validation, threads: int) -> None:
        mailbox.post("validation", (validation, threads))
        if not is_to_go_on():
            raise _Stopped

    try:
        with _one_at_a_time:
            train_here(Project.at(_folder(worker, order.root)), _training(worker, order), out, observe)
        files = {path.relative_to(out).as_posix(): path.stat().st_size for path in out.rglob("*") if path.is_file()}
        mailbox.post("done", files)
        is_to_go_on()  # until the files have been fetched
    except _Stopped:
        pass
    except Exception as error:  # as text, since a model_fn's own errors may not survive pickling
        mailbox.post("error", str(error) if isinstance(error, WideDeepError) else f"{type(error).__name__}: {error}")
        is_to_go_on()
    finally:
        _mailboxes.pop(order.token, None)
        shutil.rmtree(out, ignore_errors=True)
    gc.collect()  # a model's graphs hold each other


def _training(worker: Worker, order: Order) -> Training:
    load_libraries()
    import tensorflow as tf

    from widedeep.training.threads import use_threads

    use_threads(order.config.training.threads or worker.state.nthreads)
    tf.constant(0)  # which fixes the pools at that size
    parent = ModelFolder(_folder(worker, order.parent)) if order.parent else None
    return Training(order.config, EncodedData(_folder(worker, order.data)), parent, order.origin)
