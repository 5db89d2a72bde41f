"""What a column's name hints at, and names that a config and a command line can hold."""

import re
from collections.abc import Collection

_ID_ENDINGS = {"id", "ids", "uid", "uuid", "guid", "key", "code", "sku", "zip", "zipcode", "postcode", "plz", "isbn"}
_THING = "(user|item|customer|cust|client|product|movie|order|store|shop|session|account|ad|dept|region)"
_ROW_NUMBER = re.compile(r"(row|line|record|serial|sl|s|sr)? ?(no|nr|num|number)|row|index|idx|unnamed \d+|序号")
_TIME_WORDS = {"time", "timestamp", "ts", "date", "datetime", "at", "dt", "day", "hour", "epoch", "created", "updated"}
_AMOUNT_WORDS = {
    *("rating", "stars", "score", "count", "cnt", "num", "quantity", "qty", "amount", "total", "price", "cost"),
    *("age", "days", "years", "hours", "minutes", "sales", "visits", "clicks", "claims"),
}


def words(name: str) -> list[str]:
    """`customerID`, `customer_id` and `Customer ID` all give customer and id."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def hints_at_id(name: str) -> bool:
    parts = words(name) or [""]
    is_id = parts[-1] in _ID_ENDINGS or parts[0] == "id" or re.fullmatch(f"{_THING}(id|no)?", "".join(parts))
    return bool(is_id) or bool(re.search(r"(编号|代码|[^\x00-\u024f]id)$", name.lower()))


def hints_at_row_number(name: str) -> bool:
    return bool(_ROW_NUMBER.fullmatch(" ".join(words(name))))


def hints_at_time(name: str) -> bool:
    return bool(_TIME_WORDS.intersection(words(name))) or "时间" in name or "日期" in name


def hints_at_amount(name: str) -> bool:
    return bool(_AMOUNT_WORDS.intersection(words(name)))


def plain_name(name: str, taken: Collection[str] = (), otherwise: str = "column") -> str:
    """`name` as an identifier that isn't `taken`, so that overrides can use it: `Price (EUR)` gives `Price_EUR`."""
    stem = name if re.fullmatch(r"\w+", name) else "_".join(re.findall(r"[^\W_]+", name)) or otherwise
    stem = (stem if not stem[0].isdigit() and stem[0] != "_" else f"{otherwise}_{stem.lstrip('_')}")[:80]
    numbered = (f"{stem}_{number}" for number in range(2, len(taken) + 3))
    return stem if stem not in taken else next(candidate for candidate in numbered if candidate not in taken)
