"""Sizes beyond which data is refused. They lie well above real use, and keep a wrong file from filling the memory."""

MOST_COLUMNS = 10_000
MOST_CELL_BYTES = 1 << 20
MOST_ROW_BYTES = 16 << 20
MOST_LIST_ITEMS = 100_000
MOST_CLASSES = 10_000
