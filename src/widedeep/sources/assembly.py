"""Gathering the sources' parts into checked splits. A part is linked as it is, unless some of its rows must change."""

import os
import shutil
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from widedeep.config.data import DataConfig
from widedeep.sources.cache import RowCache
from widedeep.sources.classes import class_of, count_by_class, settle_classes
from widedeep.sources.examples import implied_labels
from widedeep.sources.labels import parse_labels
from widedeep.sources.parts import Part, StoredRows, by_split, stored_types, write_part
from widedeep.sources.problems import shown
from widedeep.sources.split_warnings import split_warnings
from widedeep.sources.splits import FORMAT_VERSION, SPLITS, SUMMARY_FILE, TABLES, Splits, part_name, read_part
from widedeep.sources.splitting import Cutoffs, split_column_type, time_cutoffs
from widedeep.sources.values import dtype_of
from widedeep.support.digests import digest_of, file_digest
from widedeep.support.errors import InputError, suggest
from widedeep.support.files import write_json
from widedeep.support.terminal import warn


@dataclass(frozen=True)
class Stored:
    """A source whose parts lie in `folder`. `split` is None if its rows are divided among the splits."""

    name: str
    split: str | None
    folder: Path
    source: StoredRows


def assemble(
    stored: Sequence[Stored], config: DataConfig, out: Path, digests: dict[str, str], cache: RowCache, replaced: Path
) -> None:
    """Fill the folder `out` with the splits and their summary. It will take the place of `replaced`."""
    for item in stored:
        _report_skipped(item)
    given = {item.split for item in stored if item.split}
    cutoffs = _cutoffs(stored, config, given) if config.split.by == "time" else None
    parts: dict[str, list[Part]] = {split: [] for split in SPLITS}  # each `file` is a whole path here
    for split in SPLITS:
        (out / split).mkdir()
    for item in stored:
        for part in item.source.parts:
            for split, rows in _pieces(item.folder / part.file, part, config, cutoffs):
                path = item.folder / part.file if rows is None else out / split / part_name(len(parts[split]))
                piece = part if rows is None else write_part(rows, path, split, config)
                parts[split].append(replace(piece, file=str(path)))

    _refuse_empty_splits(parts, config, given)
    classes = _classes(stored, parts["train"], config)
    # DVC copies and hashes anew any output that has a second link, and these will have none once `replaced` is gone.
    in_place = {cache.part_digest(file): file for file in replaced.glob("*/*.parquet") if not file.is_symlink()}
    for split in SPLITS:
        if classes:
            parts[split] = [_with_class_names(part, config, classes, cache, out) for part in parts[split]]
        _check_labels(split, parts[split], config, classes)
        for number, part in enumerate(parts[split]):
            if not (path := out / split / part_name(number)).exists():
                _link(in_place.pop(part.digest, Path(part.file)), path)
        if not parts[split]:  # so that an empty split still has its columns
            schema = {name: dtype_of(kind) for name, kind in stored_types(config).items()}
            parts[split] = [write_part(pl.DataFrame(schema=schema), out / split / part_name(0), split, config)]
    summary: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "inputs": list(config.types),
        "classes": classes,
        "sources": digests,
        "skipped_rows": {item.name: item.source.skipped for item in stored if item.source.skipped},
        "splits": {split: _summary(parts[split], classes) for split in SPLITS},
    }
    if tables := sorted(path for path in (out / TABLES).rglob("*") if path.is_file()):  # the model will hold them too
        train = summary["splits"]["train"]
        train["digest"] = digest_of(train["digest"], [file_digest(path) for path in tables])
    write_json(out / SUMMARY_FILE, summary)
    if warnings := split_warnings(Splits(out), config, given):
        write_json(out / SUMMARY_FILE, summary | {"warnings": warnings})
    for warning in warnings:
        warn(warning)


def _link(file: Path, path: Path) -> None:
    try:
        os.link(file, path)
    except OSError:  # another disk, or one without hard links
        shutil.copyfile(file, path)


def _report_skipped(item: Stored) -> None:
    source = item.source
    if not source.parts:
        cause = f"All {source.skipped:,} were skipped. The first: {source.first_skipped}" if source.skipped else ""
        raise InputError(f"{item.name} has no rows to use. {cause or 'Add some, or leave it out.'}")
    if source.skipped:
        warn(f"Skipped bad rows of {item.name}: {source.skipped:,}. The first: {source.first_skipped}")


def _cutoffs(stored: Sequence[Stored], config: DataConfig, given: Collection[str]) -> Cutoffs:
    waiting = [(item.folder / part.file, part) for item in stored if not item.split for part in item.source.parts]

    def times() -> Iterator[np.ndarray]:
        for file, _ in waiting:
            yield read_part(file, [config.split.column or ""]).to_series().cast(pl.Float64).to_numpy()

    newest = max(part.times[1] for _, part in waiting if part.times)
    return time_cutoffs(config, given, newest, sum(part.rows for _, part in waiting), times)


def _pieces(
    file: Path, part: Part, config: DataConfig, cutoffs: Cutoffs | None
) -> Iterable[tuple[str, pl.DataFrame | None]]:
    """The splits that a part goes to, with their rows, or with None where it goes whole."""
    if part.split or not cutoffs:
        return [(part.split or "train", None)]
    first, last = cutoffs.split_of(np.array(part.times))
    if first == last:
        return [(SPLITS[first], None)]
    frame = read_part(file)
    return by_split(frame, cutoffs.split_of(frame[config.split.column or ""].cast(pl.Float64).to_numpy()))


def _label_counts(parts: Iterable[Part]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for part in parts:
        counts.update(part.label_counts)
    return counts


def _classes(stored: Sequence[Stored], train: list[Part], config: DataConfig) -> list[str] | None:
    seen = _label_counts(part for item in stored if item.split != "test" for part in item.source.parts)
    places = {name: place for item in reversed(stored) for name, place in item.source.first_places.items()}
    classes = settle_classes(config, seen, _label_counts(train), places)
    for name in sorted(places.keys() - set(classes or ())):
        if classes and class_of(name, classes) is None:
            raise InputError(
                f"{places[name]}, column {config.label!r}: the label {shown(name)} is not one of the classes. "
                f"{suggest(name, classes)} Correct it, or map it to a class in data.label_aliases."
            )
    return classes


def _with_class_names(part: Part, config: DataConfig, classes: list[str], cache: RowCache, out: Path) -> Part:
    """The part with each label spelt as its class is."""
    if part.label_counts.keys() <= set(classes):
        return part
    file = Path(part.file)

    def respell(folder: Path) -> StoredRows:
        frame = read_part(file)
        labels, _ = parse_labels(frame[config.label], config.model_copy(update={"label_aliases": {}}), classes, ".")
        frame.replace_column(frame.get_column_index(config.label), labels)
        (folder / file.name).unlink(missing_ok=True)
        return StoredRows([write_part(frame, folder / file.name, part.split, config)])

    if file.is_relative_to(out):  # made for this run alone, so not worth keeping
        folder, rows = file.parent, respell(file.parent)
    else:
        folder, rows = cache.fetch_variant(file, digest_of(sorted(classes)), respell)
    return replace(rows.parts[0], file=str(folder / file.name))


def _refuse_empty_splits(parts: dict[str, list[Part]], config: DataConfig, given: Collection[str]) -> None:
    total = sum(part.rows for split in SPLITS if split not in given for part in parts[split])
    for split in SPLITS:
        asked = split == "train" or any(getattr(config.split, f"{split}{key}") for key in ("", "_from", "_period"))
        if asked and not parts[split]:
            raise InputError(f"The {split} split gets none of the {total:,} rows. {_way_to_more_rows(config, parts)}")


def _way_to_more_rows(config: DataConfig, parts: dict[str, list[Part]]) -> str:
    split = config.split
    if split.by == "time":
        times = _span(part.times for group in parts.values() for part in group) or []
        dated = split_column_type(config).type == "datetime" and times[-1] > 1e8
        oldest, newest = (f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M}" if dated else f"{at:g}" for at in times)
        return (
            f"Column {split.column!r} runs from {oldest} to {newest}. Choose cut-offs or periods in data.split to fit."
        )
    if split.by == "last":
        return "A user's first event is always for training, and few users have more. Add data, or split by time."
    if split.column:
        return f"Rows with the same {split.column!r} stay together. Add data, or change data.split's shares or column."
    return (
        "Rows with equal inputs stay together. Add data, change data.split's shares, or set its `column` to a row id."
    )


def _check_labels(split: str, parts: list[Part], config: DataConfig, classes: list[str] | None) -> None:
    if not parts:
        return
    if config.weight and not any(part.weight for part in parts):
        raise InputError(f"Every weight in column {config.weight!r} of the {split} split is 0. Check data.weight.")
    counts, rows = _label_counts(parts), sum(part.rows for part in parts)
    if classes and not config.make_task().label_is_list and len(counts) < 2:
        raise InputError(
            f"All {rows:,} rows of the {split} split have the label {shown(next(iter(counts)))}, and it needs two "
            "classes or more. Add rows of another class, or change data.split."
        )
    if split != "train":
        return
    values = _span(part.label_range for part in parts)
    if values and values[0] == values[1] and not implied_labels(config):
        raise InputError(f"The label {config.label!r} is {values[0]:g} in every training row. Check data.label.")
    if absent := [name for name in classes or () if name not in counts]:
        warn(f"The model can't learn classes that have no training rows: {shown(absent)}.")


def _span(ranges: Iterable[list[float] | None]) -> list[float] | None:
    ends = [end for pair in ranges for end in pair or ()]
    return [min(ends), max(ends)] if ends else None


def _summary(parts: list[Part], classes: list[str] | None) -> dict[str, Any]:
    return {
        "rows": sum(part.rows for part in parts),
        "files": len(parts),
        "digest": digest_of([part.digest for part in parts]),
        "class_counts": count_by_class(_label_counts(parts), classes or []),
        "times": _span(part.times for part in parts),
    }
