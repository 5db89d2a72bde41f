"""Gathering the sources' parts into checked splits. A part is linked as it is, unless some of its rows must change."""

import os
import shutil
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from widedeep.core.config.data import DataConfig
from widedeep.core.digests import digest_of, file_digest
from widedeep.core.errors import InputError, suggest
from widedeep.core.files import write_json
from widedeep.core.terminal import warn
from widedeep.data.examples import examples_of
from widedeep.data.splits.assignment import Cutoffs, split_by_hash, split_column_type, time_cutoffs
from widedeep.data.splits.cache import RowCache
from widedeep.data.splits.checks import split_warnings
from widedeep.data.splits.folder import (
    ALL_SPLITS,
    FORMAT_VERSION,
    SPLITS,
    SUMMARY_FILE,
    TABLES,
    Splits,
    part_name,
    read_part,
)
from widedeep.data.splits.parts import Part, StoredRows, by_split, stored_types, write_part
from widedeep.data.values.instants import exact_times, ordering_columns
from widedeep.data.values.labels import class_of, count_by_class, implied_labels, parse_labels, settle_classes
from widedeep.data.values.parse import canonical_frame
from widedeep.data.values.problems import shown


@dataclass(frozen=True)
class Stored:
    """A source whose parts lie in `folder`. `split` is None if its rows are divided among the splits."""

    name: str
    split: str | None
    folder: Path
    source: StoredRows
    settings: str = ""  # a digest of the settings and the code that it was read with


def assemble(
    stored: Sequence[Stored], config: DataConfig, out: Path, digests: dict[str, str], cache: RowCache, replaced: Path
) -> None:
    """Fill the folder `out` with the splits and their summary. It will take the place of `replaced`."""
    for item in stored:
        _report_skipped(item)
    given = {item.split for item in stored if item.split}
    parts = _parts_by_split(stored, config, given, out)
    _refuse_empty_splits(parts, config, given)
    classes = _classes(stored, parts["train"], config)
    # DVC copies and hashes anew any output that has a second link, and these will have none once `replaced` is gone.
    in_place = {cache.part_digest(file): file for file in replaced.glob("*/*.parquet") if not file.is_symlink()}
    for split, own in parts.items():
        for number, part in enumerate(own):
            path = out / split / part_name(number)
            if classes and not part.label_counts.keys() <= set(classes):
                own[number] = _with_class_names(part, path, config, classes)
            elif not path.exists():
                _link(in_place.pop(part.digest, Path(part.file)), path)
        if not own:  # so that an empty split still has its columns
            own.append(write_part(_no_rows(config), out / split / part_name(0), split, config))
        elif split in SPLITS:
            _check_labels(split, own, config, classes)
    summary: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "inputs": list(config.types),
        "classes": classes,
        "sources": digests,
        "skipped_rows": {item.name: item.source.skipped for item in stored if item.source.skipped},
        "given": sorted(given),
        "ignored": sorted({name for item in stored for name in item.source.ignored}),
        "first_names": {name: config.first_name(name) for name in stored_types(config)},
        "splits": {split: _summary(parts[split], classes) for split in ALL_SPLITS if split in parts},
    }
    if tables := sorted(path for path in (out / TABLES).rglob("*") if path.is_file()):  # training reads them too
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
    parts, column = _parts_of(item for item in stored if not item.split), config.split.column or ""
    if (span := _span(part.times for part in parts)) is None:
        raise InputError(f"No row has a time in column {column!r}. Check data.split.column.")
    times = (exact_times(read_part(Path(part.file), [column], exact=True), column) for part in parts)
    return time_cutoffs(config, given, span[1], sum(part.rows for part in parts), times)


def _parts_by_split(
    stored: Sequence[Stored], config: DataConfig, given: Collection[str], out: Path
) -> dict[str, list[Part]]:
    """Each split's parts, with whole paths as their `file`. The pieces of a part that is cut are written to `out`."""
    cutoffs = _cutoffs(stored, config, given) if config.split.by == "time" else None
    parts: dict[str, list[Part]] = {split: [] for split in SPLITS}
    validation, test = (0.0 if split in given else getattr(config.split, split) for split in SPLITS[1:])
    done = 0
    for part in _parts_of(stored):
        if split := _split_of_all_rows(part, config, cutoffs):
            parts.setdefault(split, []).append(part)
        else:
            frame = read_part(Path(part.file))
            places = (
                cutoffs.split_rows(frame, config) if cutoffs else split_by_hash(frame, config, validation, test, done)
            )
            done += part.rows
            for split, rows in by_split(frame, places):
                path = out / split / part_name(len(parts.setdefault(split, [])))
                path.parent.mkdir(exist_ok=True)
                parts[split].append(replace(write_part(rows, path, split, config), file=str(path)))
    for split in parts:
        (out / split).mkdir(exist_ok=True)
    return parts


def _parts_of(stored: Iterable[Stored]) -> list[Part]:
    return [replace(part, file=str(item.folder / part.file)) for item in stored for part in item.source.parts]


def _split_of_all_rows(part: Part, config: DataConfig, cutoffs: Cutoffs | None) -> str | None:
    """None if the part's rows may belong to several splits."""
    if part.split or not cutoffs:
        return part.split or (None if config.split.by == "group" else "train")
    if not part.has_all_times or config.split.group or cutoffs.gap:
        return None
    first, last = cutoffs.split_of(np.nextafter(part.times or [], [-np.inf, np.inf]))  # as its range is rounded
    return SPLITS[first] if first == last else None


def _no_rows(config: DataConfig) -> pl.DataFrame:
    types = stored_types(config)
    return canonical_frame(
        pl.DataFrame(schema=dict.fromkeys(types, pl.String)), types, ordering=ordering_columns(config)
    )


def _label_counts(parts: Iterable[Part]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for part in parts:
        counts.update(part.label_counts)
    return counts


def _classes(stored: Sequence[Stored], train: list[Part], config: DataConfig) -> list[str] | None:
    seen = _label_counts(_parts_of(item for item in stored if item.split != "test"))
    places = {name: place for item in reversed(stored) for name, place in item.source.first_places.items()}
    classes = settle_classes(config, seen, _label_counts(train), places)
    for name in sorted(places.keys() - set(classes or ())):
        if classes and class_of(name, classes) is None:
            raise InputError(
                f"{places[name]}, column {config.label!r}: the label {shown(name)} is not one of the classes. "
                f"{suggest(name, classes)} Correct it, or map it to a class in data.label_aliases."
            )
    return classes


def _with_class_names(part: Part, path: Path, config: DataConfig, classes: list[str]) -> Part:
    """Write the part to `path`, with each label written as its class is: `YES` as `yes`."""
    frame = read_part(Path(part.file))
    labels, _ = parse_labels(frame[config.label], config.model_copy(update={"label_aliases": {}}), classes, ".")
    path.unlink(missing_ok=True)
    return write_part(frame.replace_column(frame.get_column_index(config.label), labels), path, part.split, config)


def _refuse_empty_splits(parts: dict[str, list[Part]], config: DataConfig, given: Collection[str]) -> None:
    total = sum(part.rows for split in parts if split not in given for part in parts[split])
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
        return (
            f"Too few users have events at three different values of {examples_of(config).time!r}: a user's first "
            "is for training, and events of one time stay together. Give a finer time or a sequence number, add data, "
            "or set data.split.by=time."
        )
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
