"""Finding inputs that give a label away, as columns do that are filled in after the outcome.

Each column is tested for a mark that only one outcome has (`_only_for`), for words that name an outcome
(`_telling_words`), and for being the label in another form (`_decides_class`, `_follows_number`). The numeric columns
together are tested for a sum or product that gives the label (`_formulas`).
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from widedeep.core.columns.base import SPACELESS
from widedeep.data.values.frames import flattened, list_items
from widedeep.data.values.problems import shown
from widedeep.workflows.init.names import hints_at_id
from widedeep.workflows.init.profile import FEW_VALUES, NUMBER, TEXT_LIST, Profile, dense_ranks, filled_cells, parsed
from widedeep.workflows.init.target import Target

_MIN_ROWS, _MAX_ROWS, _MAX_FITTED_ROWS = 50, 20_000, 2000
_MAX_OUTCOMES = 30
_MAX_CODES = 12  # a column with more values may name customers, whose rows share a label without any leak
_MAX_CATEGORIES = 50  # with more values, a column is taken for free text
_MAX_TERMS, _MAX_FITTED_COLUMNS = 4, 200
_MIN_G = 30  # chance gives so high a G-statistic once in 20 million tries
_WORD = rf"[{SPACELESS}]|[\w--[{SPACELESS}]]+"


@dataclass(frozen=True)
class Leak:
    how: str  # a sentence about the column, without its subject
    is_certain: bool  # else it is only suspected


@dataclass(frozen=True)
class _Label:
    """A label in the tested rows, in each form that it has."""

    name: str
    outcomes: dict[str, np.ndarray]  # the rows of each class or the like, by words such as "'y' is 'yes'"
    classes: np.ndarray | None = None
    numbers: np.ndarray | None = None


def find_leaks(
    inputs: Sequence[Profile], targets: Mapping[str, Target], frame: pl.DataFrame, kept: Collection[str]
) -> dict[str, Leak]:
    """Each leaking input's leak. That of a `kept` one is never certain, and none is if no input would be left."""
    found: dict[str, Leak] = {}

    def note(name: str, leak: Leak) -> None:
        if name not in found or leak.is_certain > found[name].is_certain:
            found[name] = leak

    for name, target in targets.items():
        known = frame[name].is_not_null().to_numpy() if target.values is None else np.isfinite(target.values)
        rows = np.random.default_rng(0).permutation(np.flatnonzero(known))[:_MAX_ROWS]
        if len(rows) < _MIN_ROWS:
            continue
        columns = [replace(column, values=column.values.gather(rows)) for column in inputs if column.role != "vector"]
        for label in _labels(frame[name], target, rows):
            for column in columns:
                for leak in _of_column(column, label):
                    note(column.name, leak)
            numbers = {c.name: c.values.cast(pl.Float64).to_numpy() for c in columns if c.values.dtype.is_numeric()}
            for column_name, leak in _formulas(numbers, label):
                note(column_name, leak)
    if all(c.name in found and found[c.name].is_certain and c.name not in kept for c in inputs):
        kept = list(found)
    leaks = {column.name: found[column.name] for column in inputs if column.name in found}
    return {name: replace(leak, is_certain=False) if name in kept else leak for name, leak in leaks.items()}


def _labels(column: pl.Series, target: Target, rows: np.ndarray) -> Iterator[_Label]:
    """The label in these rows. A vector is one label for each of its places."""
    name, column = repr(column.name), column.gather(rows)
    if target.values is None:
        lists = parsed(column, TEXT_LIST)
        for place in range(min(target.settings.get("label_dimension", 0), _MAX_OUTCOMES)):
            numbers = lists.list.get(place, null_on_oob=True).cast(pl.Float64, strict=False)
            yield _Label(name, {}, numbers=numbers.fill_null(0).to_numpy())
        if "label_dimension" not in target.settings:
            common = (
                flattened(lists)
                .alias("item")
                .value_counts()
                .sort("count", "item", descending=True)["item"][:_MAX_OUTCOMES]
            )
            has = {f"{name} has {shown(item)}": lists.list.contains(item).fill_null(False) for item in common}
            yield _Label(name, {words: marks.to_numpy() for words, marks in has.items()})
    elif not target.counts:
        values = target.values[rows]
        yield _Label(name, {f"{name} isn't 0": values != 0} if np.mean(values == 0) > 0.1 else {}, numbers=values)
    else:
        classes, names = target.values[rows].astype(np.int64), list(target.counts)
        outcomes = {f"{name} is {shown(text)}": classes == place for place, text in enumerate(names[:_MAX_OUTCOMES])}
        if len(names) > 2 and np.mean(classes == 0) > 0.4:  # the commonest class is often that nothing happened
            outcomes[f"{name} isn't {shown(names[0])}"] = classes != 0
        amounts = parsed(pl.Series(names), NUMBER)
        yield _Label(name, outcomes, classes, classes * 1.0 if amounts.has_nulls() else amounts.to_numpy()[classes])


def _of_column(column: Profile, label: _Label) -> Iterator[Leak]:
    values = column.values
    if column.type.is_list:
        yield from _only_for("is filled", values.list.len().fill_null(0).to_numpy() > 0, label)
        yield from _telling_words(values.cast(pl.List(pl.String)), label.outcomes)
        return
    codes = dense_ranks(values)
    filled, is_text = codes > 0, values.dtype == pl.String
    if is_text:
        filled = values.is_in(filled_cells(values.drop_nulls().unique()).implode()).fill_null(False).to_numpy()
    yield from _only_for("is filled", filled, label)
    if not codes.any():
        return
    # A flag, or one value of several, may well be an honest rule: a closed shop sells nothing.
    if not is_text:
        yield from _only_for("is nonzero", filled & (values != 0).fill_null(False).to_numpy(), label, codes.max() > 2)
    usual = np.bincount(codes[codes > 0]).argmax()
    yield from _only_for("differs from its usual value", (codes != usual) & (codes > 0), label, codes.max() > 2)
    yield from _only_for("is empty", ~filled, label, can_be_certain=False)
    if is_text and label.outcomes and codes.max() > 2:
        yield from _of_text(values, codes, label.outcomes)
    if label.classes is not None:
        leak = _decides_class(column, codes, label.classes, label.name)
    else:
        leak = None if label.numbers is None else _follows_number(column, codes, label.numbers, label.name)
    if leak:  # a label may simply grow, or change, with time
        yield replace(leak, is_certain=False) if column.role == "date" else leak


def _of_text(texts: pl.Series, codes: np.ndarray, outcomes: Mapping[str, np.ndarray]) -> Iterator[Leak]:
    rows = np.arange(len(codes))
    if codes.max() > _MAX_CODES:
        first = np.unique(codes, return_index=True)[1]
        is_shared = len(np.unique(2 * codes + next(iter(outcomes.values())))) < 1.2 * len(first)
        if is_shared or not texts.str.contains(rf"[\s{SPACELESS}]").any():  # a customer's name or id counts once
            rows = first
    words = texts.gather(rows).str.to_lowercase().str.extract_all(_WORD)
    # A category's value may be an honest rule, as that children aren't married. Set phrases may mark a whole outcome.
    honest_share = 1.0 if codes.max() <= _MAX_CODES else 0.7 if codes.max() <= _MAX_CATEGORIES else 0.3
    yield from _telling_words(words, {outcome: marks[rows] for outcome, marks in outcomes.items()}, honest_share)


def _impurity(inside: np.ndarray, outside: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    """For each mark, how far it is from belonging to the outcome alone, given its counts `inside` and `outside` it.

    It is the share of a mark that lies outside (as counted, or as if both sides were of one size, whichever is more),
    divided by the share of the outcome's rows that have it. A mark that is rare or may be chance gets infinity.
    """
    sizes = np.array([[outcome.sum()], [(~outcome).sum()]])
    marked = np.array([inside, outside], np.float64)
    with np.errstate(all="ignore"):
        rates, pooled = marked / sizes, marked.sum(axis=0) / len(outcome)
        terms = [marked * np.log(rates / pooled), (sizes - marked) * np.log((1 - rates) / (1 - pooled))]
        impurity = np.maximum(marked[1] / marked.sum(axis=0), rates[1] / rates.sum(axis=0)) / rates[0]
    return np.where((2 * np.nansum(terms, axis=(0, 1)) > _MIN_G) & (rates[0] >= 0.05), impurity, np.inf)


def _only_for(what: str, marks: np.ndarray, label: _Label, can_be_certain: bool = True) -> Iterator[Leak]:
    """A leak for each outcome to which the rows in the mask `marks` are confined. `what` describes those rows."""
    for words, outcome in label.outcomes.items() if 0 < marks.sum() < len(marks) else ():
        inside, outside = np.count_nonzero(marks & outcome), np.count_nonzero(marks & ~outcome)
        if outside >= inside / 9 or inside < 0.1 * outcome.sum():
            continue
        if (impurity := _impurity(np.array([inside]), np.array([outside]), outcome)[0]) < 0.1:
            is_certain = can_be_certain and impurity < 0.03 and inside >= 0.2 * outcome.sum()
            yield Leak(f"{what} {'almost ' * bool(outside)}only where {words}", bool(is_certain))


def _telling_words(lists: pl.Series, outcomes: Mapping[str, np.ndarray], honest_share: float = 0.3) -> Iterator[Leak]:
    """A word or two that name the outcome are a leak. A text with many such words is what the label is about.

    The leak is certain if its words mark over `honest_share` of an outcome's rows, or are written like the outcome.
    """
    items, lengths = list_items(lists)
    pairs = pl.DataFrame({"row": np.repeat(np.arange(len(lists)), lengths), "word": items}).drop_nulls().unique()
    pairs = pairs.filter(pl.len().over("word") >= 5)
    if pairs.is_empty():
        return
    names, rows, words = pairs["word"].unique().sort(), pairs["row"].to_numpy(), dense_ranks(pairs["word"]) - 1
    telling: list[tuple[float, str]] = []
    found: list[int] = []
    most, is_certain = max(3, len(outcomes)), False
    for description, outcome in outcomes.items():
        outside, left = np.bincount(words[~outcome[rows]], minlength=len(names)), outcome.copy()
        outside[found] = len(lists)  # outcomes may overlap, and a word counts once
        while len(telling) <= most:  # each further word is tested on the rows that have none of the earlier ones
            inside = np.bincount(words[left[rows]], minlength=len(names))
            is_telling = _impurity(inside, outside, outcome) < 0.1
            if not is_telling[best := int(np.argmax(inside * is_telling))]:
                break
            how = f"holds {shown(names[best])} {'almost ' * bool(outside[best])}only where {description}"
            telling.append((inside[best] / outcome.sum(), how))
            found.append(best)
            left[rows[words == best]] = False
            is_named = len(names[best]) > 3 and names[best][:5] in description.lower()
            is_certain |= 1 - left.sum() / outcome.sum() > (0.3 if is_named else honest_share)
    if telling and (max(telling)[0] >= 0.3 or honest_share < 1):
        yield Leak(max(telling)[1], bool(is_certain and len(telling) <= most and max(telling)[0] >= 0.2))


def _decides_class(column: Profile, codes: np.ndarray, classes: np.ndarray, label: str) -> Leak | None:
    """Whether each value has one class. A rare value counts only if it is a number that agrees with a neighbour."""
    count, sizes, is_number = len(np.unique(classes)), np.bincount(codes), column.values.dtype != pl.String
    cells, tallies = np.unique(codes * (width := classes.max() + 1) + classes, return_counts=True)
    guesses, cells = np.zeros(len(sizes), np.int64), cells[np.argsort(tallies, kind="stable")]
    guesses[cells // width] = cells % width  # the commonest is written last
    are_codes = codes.max() <= max(_MAX_CODES, 2 * count)
    may_be_codes = are_codes or (codes.max() <= FEW_VALUES and not is_number and not hints_at_id(column.name))
    is_trusted = sizes >= (3 if may_be_codes else len(codes) / _MAX_CODES)
    if is_number:
        agrees = guesses[2:] == guesses[1:-1]
        is_trusted[1:] |= np.r_[agrees, False] | np.r_[False, agrees]
    usual = np.bincount(classes).argmax()
    errors = np.sum(np.where(is_trusted, guesses, usual)[codes] != classes)
    share = (errors + 0.5) / max(np.sum(classes != usual), 1)  # of a constant's errors
    if share > 0.12:
        return None
    is_certain = share < 0.08 if codes.max() <= count else share < 0.02 and (are_codes or is_number)
    return Leak(f"tells {label} in {1 - errors / len(codes):.1%} of the rows", bool(is_certain))


def _follows_number(column: Profile, codes: np.ndarray, numbers: np.ndarray, label: str) -> Leak | None:
    """Whether the column is the label on another scale, or cut into bands: each value has its own range of labels."""
    is_number, values = column.values.dtype != pl.String, codes.max()
    if np.count_nonzero(codes) < _MIN_ROWS or values < 2:
        return None
    if not is_number and values > (_MAX_CODES if hints_at_id(column.name) else FEW_VALUES):
        return None
    numbers, codes = numbers[codes > 0], codes[codes > 0]
    ranks = [pl.Series(side).rank().to_numpy() for side in (codes, numbers)]
    if np.count_nonzero(numbers != np.median(numbers)) < _MIN_ROWS / 2:
        return None
    rise, is_scale = np.corrcoef(ranks)[0, 1], is_number and values > _MAX_CODES
    if is_scale and abs(rise) < 0.7:
        return None
    rows = pl.DataFrame({"code": codes, "label": numbers})
    ranges = rows.group_by("code").agg(low=pl.col("label").min(), high=pl.col("label").max())
    ranges = ranges.sort("code", descending=bool(rise < 0)) if is_scale else ranges.sort("low", "high")
    low, high = ranges["low"].to_numpy(), ranges["high"].to_numpy()
    gaps = low[1:] - high[:-1]
    overlaps = gaps < 0 if is_scale else (gaps < 0) | (low[1:] == low[:-1])
    # Bands touch each other, unlike groups that merely lie far apart.
    if overlaps.mean() <= 0.05 and np.median(gaps) <= 5 * np.ptp(numbers) / len(np.unique(numbers)):
        return Leak(f"is {label} on another scale, or in bands", bool(values > 2 or (low < high).all()))
    means = np.bincount(codes, numbers)[codes] / np.bincount(codes)[codes]
    is_table = values <= min(FEW_VALUES, len(codes) / 10) and np.var(numbers - means) < 0.02 * np.var(numbers)
    return Leak(f"all but gives {label} away", False) if is_table or (is_number and abs(rise) > 0.995) else None


def _formulas(columns: dict[str, np.ndarray], label: _Label) -> Iterator[tuple[str, Leak]]:
    """Columns whose weighted sum is the label or, on a log scale, whose product is. An empty cell adds nothing."""
    if label.numbers is None or len(columns) < 2:
        return
    names = np.array([*columns, label.name], object)
    table = np.nan_to_num(np.column_stack([values[:_MAX_FITTED_ROWS] for values in (*columns.values(), label.numbers)]))
    rounding = np.array([_rounding(values) for values in table.T])
    rounding[:-1] *= rounding[:-1] < 0.5  # whole inputs are counts, and exact
    rates = np.flatnonzero(((table >= 0) & (table < 1))[:, :-1].all(axis=0))  # such as a discount or a tax
    sources = np.r_[rates, rates, np.arange(len(names))]
    sizes = np.abs(np.c_[1 - table[:, rates], 1 + table[:, rates], table][table[:, -1] != 0])
    is_factor = np.count_nonzero(sizes, axis=0) >= 0.95 * len(sizes)
    sources, sizes = sources[is_factor], sizes[:, is_factor][sizes[:, is_factor].all(axis=1)]
    for verb, own, values, slack in (
        ("adds up", names, table, np.broadcast_to(rounding, table.shape)),
        ("multiplies", names[sources], np.log(sizes), rounding[sources] / sizes),
    ):
        places, is_certain = _linear_terms(values, slack)
        terms = list(dict.fromkeys(own[places]))
        for name in terms if len(terms) > 1 else ():
            others = [repr(other) for other in terms if other != name]
            listed = ", ".join(others[:3]) + (f" and {len(others) - 3} more" if len(others) > 3 else "")
            yield name, Leak(f"{verb} with {listed} to {label.name}", is_certain)
        if is_certain and terms:  # the rest may hold another formula
            yield from _formulas({name: values for name, values in columns.items() if name not in terms}, label)
            return


def _rounding(values: np.ndarray) -> float:
    """Half a unit of the last digit that these numbers have."""
    return next((0.5 / 10**digits for digits in range(7) if np.abs(values - values.round(digits)).max() < 1e-9), 0.0)


def _linear_terms(table: np.ndarray, slack: np.ndarray) -> tuple[np.ndarray, bool]:
    """The columns of which the last is a linear function, and whether it is so to within each cell's `slack`."""
    none = np.zeros(0, np.int64), False
    if len(table) < _MIN_ROWS or table.shape[1] < 3 or not np.ptp(table[:, -1]):
        return none
    scales = np.where(np.ptp(table, axis=0) > 0, table.std(axis=0), np.inf)
    table, slack = (table - table.mean(axis=0)) / scales, slack / scales
    label, rows = table[:, -1], np.ones(len(table), bool)
    places = np.sort(np.argsort(-np.abs(label @ table[:, :-1]))[: min(_MAX_FITTED_COLUMNS, len(table) // 5)])
    for step in range(5):
        terms = np.c_[table[:, places], np.ones(len(table))]
        weights = np.linalg.lstsq(terms[rows], label[rows], rcond=1e-7)[0]
        misses = np.abs(label - terms @ weights)
        rows = misses <= max(4 * np.quantile(misses, 0.9), 1e-9)  # a few rows may have been corrected by hand
        if step == 3:
            places = places[np.abs(weights[:-1]) * terms[rows, :-1].std(axis=0) > max(misses[rows].std(), 1e-5)]
    if rows.mean() < 0.9 or misses[rows].std() >= 0.03 * label[rows].std():
        return none
    is_exact = np.mean(misses <= 1.1 * (slack[:, -1] + slack[:, places] @ np.abs(weights[:-1])) + 1e-5) > 0.9
    is_plain_sum = np.allclose(np.abs(weights[:-1] / scales[places]), np.abs(weights[:1] / scales[places[:1]]), 0.02, 0)
    # Many inputs with weights of their own are a law that the model is meant to learn.
    is_simple = len(places) <= _MAX_TERMS or is_plain_sum
    return (places, bool(is_exact and is_simple)) if is_exact or is_simple else none
