"""Sizes beyond which data is refused. They lie well above real use, and keep a wrong file from filling the memory."""

MAX_COLUMNS = 10_000
MAX_CELL_BYTES = 1 << 20
MAX_ROW_BYTES = 16 << 20
MAX_LIST_ITEMS = 100_000
MAX_CELL_DEPTH = 3  # a list, whose items a tensor may have wrapped in lists of one
MAX_CLASSES = 10_000
