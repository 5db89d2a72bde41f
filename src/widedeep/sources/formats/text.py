"""Text files in any encoding and with any line ends, as blocks of whole UTF-8 lines."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from widedeep.sources.formats.source import Request
from widedeep.sources.formats.streams import open_stream
from widedeep.sources.limits import MAX_ROW_BYTES
from widedeep.support.errors import InputError
from widedeep.support.terminal import say

_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
# What spreadsheets save. Each rarer one would win some close calls wrongly.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_ENCODINGS += ["cp1250", "cp1251", "cp1252", "cp1254", "cp932", "cp949", "gb18030"]
_USUAL_ENCODING_ODDS = 1.25
_EVIDENCE_BYTES = 1 << 18
_SEARCHED_BYTES = 64 << 20


def guess_encoding(content: bytes, usual: str | None = None) -> str:
    """The encoding of bytes that aren't plain ASCII. In a close call, the `usual` one or else Windows-1252 wins."""
    if content.startswith(_BYTE_ORDER_MARKS) or b"\0" in content:
        evidence = content[:4096]
    else:
        # The detector knows prose, so it gets each cell with accents once, and no numbers or ids.
        start = max(int((np.frombuffer(content, np.uint8) > 127).argmax()) - 100, 0)
        cells = re.split(rb"[,;\t\r\n]", content[start : start + _EVIDENCE_BYTES])
        evidence = b" ".join(dict.fromkeys(cell for cell in cells if not cell.isascii()))
        # It would take UTF-8 with one damaged byte for a code page, and garble every row. Decoding names that byte.
        valid = evidence.decode(errors="ignore")
        if len(evidence) - len(valid.encode()) <= len(re.findall(r"[^\0-\x7f]", valid)) / 2:
            return "utf-8"
    import chardet

    guesses = chardet.detect_all(evidence, ignore_threshold=True, include_encodings=_ENCODINGS)
    odds = {codecs.lookup(guess["encoding"] or "utf-8").name: guess["confidence"] for guess in guesses}
    favourite = codecs.lookup(usual).name if usual and not usual.lower().startswith("utf") else "cp1252"
    best = max(odds, key=lambda name: odds[name] * (_USUAL_ENCODING_ODDS if name == favourite else 1))
    return best.removesuffix("-sig")


def ascii_start(head: bytes) -> bytes:
    """The first characters of a text file, as far as they are ASCII, whatever its encoding."""
    return head.replace(b"\0", b"").lstrip(b"".join(_BYTE_ORDER_MARKS) + b" \t\r\n")


def count_lines(block: bytes) -> int:
    """Four times as fast as `bytes.count`, and other threads may run meanwhile."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def with_plain_line_ends(block: bytes) -> bytes:
    return block.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def start_of_tail(block: bytes, share: float) -> int:
    """Where the line begins from which on a block has about `share` of its bytes."""
    return block.rfind(b"\n", 0, int((len(block) - 1) * (1 - share))) + 1


class Lines:
    """Iterates over blocks of UTF-8 lines that each end in \\n. `encoding` stays None while all of them are ASCII."""

    def __init__(self, path: Path, request: Request, encoding: str | None) -> None:
        self.encoding = encoding
        self.bytes_read = 0
        self._path, self._request = path, request
        self._line = 1

    def __iter__(self) -> Iterator[bytes]:
        rest = b""
        for chunk in self._utf8_chunks():
            content = rest + chunk
            # A last \r may be half of \r\n, so it waits for the next chunk.
            end = content.rfind(b"\n") + 1 or content.rfind(b"\r", 0, -1) + 1
            block, rest = with_plain_line_ends(content[:end]), content[end:]
            self._line += count_lines(block)
            if len(rest) > MAX_ROW_BYTES:
                place = f"{self._request.name}, line {self._line}"
                raise InputError(f"{place} is longer than the limit of {MAX_ROW_BYTES:,} bytes. Save one row a line.")
            if block:
                yield block
        if rest := rest.rstrip(b"\x1a"):  # DOS marked a file's end so
            yield with_plain_line_ends(rest + b"\n")

    def find_encoding(self) -> str | None:
        """Read on until the encoding shows. None if a long start of the file is ASCII, and more follows."""
        size = 0
        for chunk in self._utf8_chunks():
            if self.encoding or (size := size + len(chunk)) > _SEARCHED_BYTES:
                return self.encoding
        return self.encoding or "utf-8"

    def _utf8_chunks(self) -> Iterator[bytes]:
        with open_stream(self._path, self._request.name) as stream:
            chunk, decoder = stream.read(max(self._request.block_bytes, 4)), None
            if chunk.startswith(_BYTE_ORDER_MARKS) or self.encoding == "utf-16":  # the file knows its byte order best
                self.encoding = None
            while chunk:
                if not self.encoding and (b"\0" in chunk or not chunk.isascii()):
                    chunk += stream.read(_EVIDENCE_BYTES)
                    self.encoding = guess_encoding(chunk, self._request.fallback.encoding)
                    self._name_unexpected_encoding(self.encoding)
                if self.encoding and not decoder:
                    is_utf8 = codecs.lookup(self.encoding).name == "utf-8"
                    decoder = codecs.getincrementaldecoder("utf-8-sig" if is_utf8 else self.encoding)()
                self.bytes_read = stream.bytes_read()
                yield self._decoded(decoder, chunk) if decoder else chunk
                chunk = stream.read(self._request.block_bytes)
            if decoder:
                yield self._decoded(decoder, b"")

    def _name_unexpected_encoding(self, guess: str) -> None:
        """A guess may be wrong. `init`, which wants no columns yet, reports it in its summary."""
        expected = (codecs.lookup(self._request.fallback.encoding or "ascii").name, "cp1252")
        if self._request.types and not guess.startswith("utf") and guess not in expected:
            say(f"{self._request.name} is read as {guess} text. If it isn't, set data.format.encoding.")

    def _decoded(self, decoder: codecs.IncrementalDecoder, chunk: bytes) -> bytes:
        """An empty chunk is the file's end."""
        try:
            if "\0" not in (text := decoder.decode(chunk, final=not chunk)):
                return text.encode()
        except UnicodeError as error:
            if b"\0" not in chunk or "16" in str(self.encoding):
                line = self._line + chunk.count(b"\n", 0, getattr(error, "start", 0))
                cause = f"{self._request.name}, line {line} has bytes that are not {self.encoding} text."
                raise InputError(cause, fix="Save the file as UTF-8", setting="data.format.encoding=NAME") from None
        raise InputError(
            f"{self._request.name} holds binary data, not text. Give a CSV, Parquet, JSON Lines, xlsx or TFRecord file."
        )
