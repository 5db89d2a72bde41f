"""Measuring a Parquet body before it is decoded. A few stored bytes can stand for gigabytes of values."""

import pyarrow as pa
from pyarrow import compute, parquet

from widedeep.server.limits import MAX_ROWS, check_limit
from widedeep.sources.limits import MAX_CELL_BYTES, MAX_LIST_ITEMS

MAX_DECODED_BYTES = 64 << 20  # of the columns that the model reads: 8 bytes a value, and the bytes of its text
MAX_CHUNK_BYTES = 32 << 20  # of one column in one row group, once it is decompressed
_VALUE_BYTES = 8
_UNMEASURED_TEXT_BYTES = 4 << 20  # a small request is spared a second reading
_ROWS_OF_PREFIXED_TEXT = 16


def check_parquet(body: bytes, about: parquet.FileMetaData, names: list[str]) -> None:
    """Refuse a body whose columns `names` would take too much memory. `about` is its footer."""
    check_limit(about.num_rows, MAX_ROWS, "rows")
    paths = [about.schema.column(leaf).path for leaf in range(about.num_columns)]
    size, text_bound, texts = 0, 0, []
    for name in names:
        leaves = [leaf for leaf, path in enumerate(paths) if path == name or path.startswith(f"{name}.")]
        for group in range(about.num_row_groups):
            chunks = [about.row_group(group).column(leaf) for leaf in leaves]
            for leaf, chunk in zip(leaves, chunks, strict=True):
                check_limit(chunk.total_uncompressed_size, MAX_CHUNK_BYTES, f"bytes of {name} in one row group")
                check_limit(chunk.num_values // max(about.num_rows, 1), MAX_LIST_ITEMS, f"items in a cell of {name}")
                size += chunk.num_values * max(_VALUE_BYTES, about.schema.column(leaf).length)
            if own := [chunk for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"]:
                texts.append((name, group, any("DELTA_BYTE_ARRAY" in chunk.encodings for chunk in own)))
                text_bound += sum(chunk.num_values * chunk.total_uncompressed_size for chunk in own)
    _check_size(size)
    if text_bound <= _UNMEASURED_TEXT_BYTES:
        return

    # The footer has no lengths of texts. Read as a dictionary, a text is held once however many rows have it.
    plain = parquet.ParquetFile(pa.BufferReader(body), metadata=about)
    compact = parquet.ParquetFile(pa.BufferReader(body), metadata=about, read_dictionary=paths)
    for name, group, is_prefixed in texts:  # Arrow makes no dictionary of texts that are stored by shared prefixes
        file, rows = (plain, _ROWS_OF_PREFIXED_TEXT) if is_prefixed else (compact, MAX_ROWS)
        for batch in file.iter_batches(rows, [group], [name], use_threads=False):
            _check_size(size := size + sum(map(_text_bytes, batch.columns)))


def _check_size(size: int) -> None:
    check_limit(size, MAX_DECODED_BYTES, "bytes of decoded values")


def _text_bytes(values: pa.Array) -> int:
    """The bytes of all the texts in an array, with each repeat."""
    if isinstance(values, pa.ExtensionArray):
        return _text_bytes(values.storage)
    if isinstance(values, pa.StructArray):
        return sum(map(_text_bytes, values.flatten()))
    if pa.types.is_nested(values.type):
        return _text_bytes(values.values)
    if isinstance(values, pa.DictionaryArray) and not pa.types.is_primitive(values.dictionary.type):
        lengths = compute.binary_length(values.dictionary.cast(pa.large_binary()))
        check_limit(compute.max(lengths).as_py() or 0, MAX_CELL_BYTES, "bytes in one cell")
        return compute.sum(lengths.take(values.indices)).as_py() or 0
    return values.nbytes
