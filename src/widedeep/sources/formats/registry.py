"""The file formats. Each name in `config.data.FileKind` is a module of this package that defines `SOURCE`."""

from importlib import import_module
from pathlib import Path
from typing import get_args

from widedeep.config.data import FileFormat, FileKind
from widedeep.sources.formats.source import Request, Source
from widedeep.sources.formats.streams import read_head
from widedeep.sources.formats.text import ascii_start
from widedeep.support.errors import InputError

SOURCES: dict[str, type[Source]] = {kind: import_module(f"{__package__}.{kind}").SOURCE for kind in get_args(FileKind)}


def open_source(path: Path, request: Request, format: FileFormat) -> Source:
    """The reader of `format.kind` or, without one, of the format that the file's content shows."""
    head = read_head(path, request.name, 4096)
    if not head:
        raise InputError(f"{request.name} is empty. Export it again, or leave it out.")
    kind = format.kind or _kind_of(head, path, request.name)
    return SOURCES[kind](path, request, format.model_copy(update={"kind": kind}))


def _kind_of(head: bytes, path: Path, name: str) -> str:
    """By content, as names mislead: exports called .xls are often text with tabs."""
    start = ascii_start(head).lower()
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{name} is a Git LFS pointer, not the data. Run `git lfs pull`.")
    if start.startswith((b"<!doctype", b"<html", b"<?xml")):
        raise InputError(f"{name} is a web page or XML, not a table. Download it again, or export it as CSV.")
    return next((kind for kind, source in SOURCES.items() if source.recognizes(head, path)), "csv")
