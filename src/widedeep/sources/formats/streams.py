"""A file's bytes, whether it is compressed or not."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from widedeep.support.errors import InputError

_COMPRESSIONS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}


@dataclass(frozen=True)
class Stream:
    read: Callable[[int], bytes]
    bytes_read: Callable[[], int]  # of the file as it lies on the disk


@contextmanager
def open_stream(path: Path, name: str) -> Iterator[Stream]:
    if not path.is_file():
        what = "is not a regular file. Save the data in one" if path.exists() else "doesn't exist. Check the path"
        raise InputError(f"{name} {what}.")
    try:
        with path.open("rb") as file:
            head = file.read(4096)
            file.seek(0)
            # A TFRecord file starts with a length, whose first bytes may happen to be gzip's; its next ones are 0.
            opener = next((opener for magic, opener in _COMPRESSIONS.items() if re.match(magic, head)), None)
            opener = _open_zlib if _is_zlib_tfrecord(head) else opener
            yield Stream((opener(file) if opener and any(head[2:4]) else file).read, file.tell)
    except EOFError:
        raise InputError(f"{name} is cut off: its compressed data ends too early. Copy or export it again.") from None
    except (gzip.BadGzipFile, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{name} is damaged and can't be decompressed ({error}). Copy or export it again.") from None
    except OSError as error:
        raise InputError(f"{name} can't be read: {error.strerror or error}.") from None


def _is_zlib_tfrecord(head: bytes) -> bool:
    """ZLIB's two first bytes may also start a text, so what follows must unpack to a record's length."""
    try:
        return zlib.decompressobj().decompress(head, 8)[4:] == bytes(4)
    except zlib.error:
        return False


def _open_zlib(file: BinaryIO) -> io.BufferedReader:
    return io.BufferedReader(_ZlibReader(file))


class _ZlibReader(io.RawIOBase):
    """The standard library has no file object for ZLIB streams."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._zlib = file, zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data and not self._zlib.eof:
            packed = self._zlib.unconsumed_tail or self._file.read(1 << 16)
            if not (data := self._zlib.decompress(packed, len(buffer))) and not packed:
                raise EOFError
        buffer[: len(data)] = data
        return len(data)


def read_head(path: Path, name: str, size: int) -> bytes:
    with open_stream(path, name) as stream:
        return stream.read(size)
