"""Text files in any encoding and with any line ends, as blocks of whole UTF-8 lines."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from widedeep.sources.formats.streams import open_stream
from widedeep.sources.limits import MAX_ROW_BYTES
from widedeep.support.errors import InputError

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_EVIDENCE_BYTES = 1 << 16


def wide_or_marked_encoding(head: bytes) -> str | None:
    """The encoding that a byte-order mark names, or UTF-16 where the zeros of its ASCII characters betray it."""
    if marked := next((encoding for mark, encoding in _MARKS.items() if head.startswith(mark)), None):
        return marked
    even, odd = head[:4096:2].count(0), head[1:4096:2].count(0)
    if max(even, odd) > len(head[:4096]) / 10 and min(even, odd) < max(even, odd) / 10:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def count_lines(block: bytes) -> int:
    """Four times as fast as `bytes.count`, and other threads may run meanwhile."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


class Lines:
    """Iterates over blocks of lines that each end in \\n. `encoding` stays None while all of them are ASCII."""

    def __init__(self, path: Path, name: str, encoding: str | None, block_bytes: int) -> None:
        self.encoding = encoding
        self.bytes_read = 0
        self._path, self._name, self._block_bytes = path, name, block_bytes
        self._lines_read = 0

    def __iter__(self) -> Iterator[bytes]:
        rest = b""
        for chunk in self._chunks():
            content = rest + chunk
            # A last \r may be half of \r\n, so it waits for the next chunk.
            end = content.rfind(b"\n") + 1 or content.rfind(b"\r", 0, -1) + 1
            if end:
                yield self._as_utf8(content[:end])
            rest = content[end:]
            if len(rest) > MAX_ROW_BYTES:
                raise InputError(
                    f"{self._name}, line {self._lines_read + 1} is longer than the limit of {MAX_ROW_BYTES:,} bytes. "
                    "Save the table with one row a line."
                )
        if rest := rest.rstrip(b"\x1a"):  # DOS marked a file's end so
            yield self._as_utf8(rest + b"\n")

    def _chunks(self) -> Iterator[bytes]:
        """Bytes in which a line end is one byte: UTF-16 and UTF-32 come as UTF-8, and the others as they are."""
        with open_stream(self._path, self._name) as stream:
            chunk = stream.read(max(self._block_bytes, 4))
            evident = wide_or_marked_encoding(chunk)
            if evident and (chunk.startswith(tuple(_MARKS)) or self.encoding in (None, "utf-16")):
                self.encoding = evident
            decoder = codecs.getincrementaldecoder(self.encoding or "ascii")() if self._is_wide else None
            chunk = chunk.removeprefix(codecs.BOM_UTF8) or stream.read(self._block_bytes)
            try:
                while chunk:
                    self.bytes_read = stream.bytes_read()
                    yield decoder.decode(chunk).encode() if decoder else chunk
                    chunk = stream.read(self._block_bytes)
                if decoder:
                    decoder.decode(b"", final=True)
            except UnicodeError:
                raise InputError(
                    f"{self._name} is not whole {self.encoding} text. Export it again, or set data.format.encoding."
                ) from None

    @property
    def _is_wide(self) -> bool:
        return codecs.lookup(self.encoding or "ascii").name.startswith(("utf-16", "utf-32"))

    def _as_utf8(self, block: bytes) -> bytes:
        if b"\r" in block:
            block = block.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if b"\0" in block:
            raise InputError(
                f"{self._place(block, block.index(0))} holds binary data, not text. "
                "Give a CSV, TSV, Parquet, JSON Lines, xlsx or TFRecord file."
            )
        if not self._is_wide and not block.isascii():
            self.encoding = self.encoding or _guess_encoding(block, self._name)
            try:
                block = block.decode(self.encoding).encode()
            except UnicodeDecodeError as error:
                raise InputError(
                    f"{self._place(block, error.start)} has bytes that are not {self.encoding} text "
                    f"({block[error.start : error.end]!r}). Save the file as UTF-8, or set data.format.encoding."
                ) from None
        self._lines_read += count_lines(block)
        return block

    def _place(self, block: bytes, offset: int) -> str:
        line = self._lines_read + block.count(b"\n", 0, offset) + 1
        return f"{self._name}, line {line}"


def _guess_encoding(block: bytes, name: str) -> str:
    """UTF-8, GBK or Windows-1252. Any other would pass for one of the last two, so what fits neither is refused."""
    first = re.search(rb"[\x80-\xff]", block)
    start = block.rfind(b"\n", 0, first.start() if first else 0) + 1
    sample = block[start : block.find(b"\n", min(start + _EVIDENCE_BYTES, len(block) - 1)) + 1]
    as_utf8 = sample.decode(errors="replace")
    invalid = as_utf8.count("\ufffd") - sample.count("\ufffd".encode())
    if invalid <= len(re.findall(r"[^\0-\x7f\ufffd]", as_utf8)) / 2:
        return "utf-8"

    # Western text has its accents singly or in pairs, among plain letters. Other scripts come in runs.
    western = sum(map(len, re.findall(rb"(?<![\x80-\xff])[\x80-\xff](?![\x80-\xff])", sample)))
    western += 2 * len(re.findall(rb"(?<=[a-zA-Z])[\x80-\xff]{2,3}(?![\x80-\xff])|\b(?<=[A-Z])[\x80-\xff]{2}", sample))
    western += 2 * len(re.findall(rb"(?<![\x80-\xffa-zA-Z])[\x80-\xff]{2}(?=[a-z])", sample))
    if western >= len(re.findall(rb"[\x80-\xff]", sample)) * 0.7:
        return "cp1252"
    if _is_chinese(sample):
        return "gb18030"  # GBK, and the characters that were added to it
    raise InputError(
        f"{name} is not in UTF-8, UTF-16, Windows-1252 or GBK{_likely_encoding(sample)}. "
        "Save it as UTF-8, or set data.format.encoding."
    )


def _is_chinese(sample: bytes) -> bool:
    """Whether the bytes are GBK, and mostly the common characters of its core."""
    try:
        letters = re.findall(r"[^\0-\x7f]", sample.decode("gb18030"))
    except UnicodeDecodeError:
        return False
    return len("".join(letters).encode("gb2312", errors="ignore")) >= len(letters)


def _likely_encoding(sample: bytes) -> str:
    from charset_normalizer import from_bytes

    guess = from_bytes(sample).best()
    return f" (it may be {guess.encoding})" if guess else ""
