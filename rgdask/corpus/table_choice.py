"""Choosing the columns of tables that are studied, and saying which are left out."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rgdask.corpus.catalog import Catalog
from rgdask.corpus.channels import as_text, picked_among
from rgdask.corpus.columns import Columns, texts
from rgdask.corpus.readers.tables.columns import TableColumns
from rgdask.errors import InputError, listed

_UNLESS_NAMED = "and are left out unless corpus.columns names them"
_SPARE = "column(s) are text, empty, an index, or lists of several lengths, and are left out"
_CLOCKS = f"column(s) go by even steps, as a time or an index does, {_UNLESS_NAMED}"
_TRIGGERS = f"column(s) are triggers, {_UNLESS_NAMED}"
_OTHER_RATES = f"column(s) are at another rate, {_UNLESS_NAMED}"
_TOTALS = "file(s) end in a row of totals, which is left out"

Asked = Sequence[int | str] | None


@dataclass(frozen=True)
class _Layout:
    """The columns that some of the tables have in common."""

    file: str  # the first that has them
    labels: list[str]
    described: TableColumns
    is_named: bool
    holders: np.ndarray  # the positions of the items


def _layouts(catalog: Catalog) -> list[_Layout]:
    """Return them in the order of their first items."""
    items = catalog.items if "names" in catalog.items else catalog.items.assign(names="")
    which = np.unique(items.hashes("names", "columns"), return_inverse=True)[1]
    layouts = []
    for holders in sorted(np.split(np.argsort(which, kind="stable"), np.cumsum(np.bincount(which))[:-1]), key=min):
        described = TableColumns.from_text(items["names"][holders[0]])
        names = described.names or catalog.features
        labels = names or [str(at) for at in range(items["columns"][holders[0]])]
        layouts.append(_Layout(items["file"][holders[0]], labels, described, bool(names), holders))
    return layouts


def _left_out(layout: _Layout, clocks: set[str], fitted: list[str] | None) -> dict[int, str]:
    """Return why each column is not studied by default. `clocks` are the labels that are a time in any file."""
    described = layout.described
    reasons = {at: _CLOCKS for at, label in enumerate(layout.labels) if label in clocks}
    reasons |= dict.fromkeys(described.triggers, _TRIGGERS)
    if fitted is not None:  # what a model was fitted to is data. One whose columns had no names took them all
        reasons = {at: reason for at, reason in reasons.items() if fitted and layout.labels[at] not in fitted}
    if described.rates:
        candidates = [at for at, label in enumerate(layout.labels) if label in (fitted or ())]
        candidates = candidates or [at for at in range(len(layout.labels)) if at not in reasons]
        counts = Counter(described.rates[at] for at in candidates)
        # The rate that has the most samples, unless only one signal has it.
        chosen = max(counts, key=lambda rate: (counts[rate] > 1, counts[rate] * rate), default=0)
        reasons = {at: _OTHER_RATES for at, rate in enumerate(described.rates) if rate != chosen} | reasons
    return reasons | dict.fromkeys(described.spare, _SPARE)


def _picked(layout: _Layout, asked: Asked, left_out: dict[int, str]) -> list[int]:
    if not asked:
        return [at for at in range(len(layout.labels)) if at not in left_out]
    # A column of lists is asked for by its name, and gives name[0], name[1] and so on.
    places_of: dict[str, list[int | str]] = defaultdict(list)
    for at, label in enumerate(layout.labels):
        if re.fullmatch(r".+\[\d+\]", label):
            places_of[label.rpartition("[")[0].lower()].append(at)
    spelled_out = [place for name in asked for place in places_of.get(str(name).lower(), [name])]
    return picked_among(layout.labels, spelled_out, layout.file)


def _choices(catalog: Catalog, asked: Asked) -> list[tuple[_Layout, list[int], dict[int, str]]]:
    """Return each layout with the positions that are studied, and the reasons for those left out by default."""
    layouts = _layouts(catalog)
    clocks = {layout.labels[at] for layout in layouts for at in layout.described.clocks}
    choices, fitted = [], catalog.fitted_features
    for layout in layouts:
        left_out = _left_out(layout, clocks, fitted)
        has_the_fitted = fitted and layout.is_named and len(fitted) == len(set(fitted) & set(layout.labels))
        choices.append((layout, _picked(layout, asked or (fitted if has_the_fitted else None), left_out), left_out))
    return choices


def faulty_files(catalog: Catalog, asked: Asked) -> dict[str, str]:
    """Return the files in which a column that is studied cannot be read, each with its cause."""
    causes: dict[str, str] = {}
    for layout, picked, _ in _choices(catalog, asked):
        if layout.described.faults and (faults := [layout.described.faults[at] for at in picked]) and any(faults):
            causes |= dict.fromkeys(catalog.items["file"][layout.holders].tolist(), next(filter(None, faults)))
    return causes


def with_columns_chosen(catalog: Catalog, asked: Asked) -> Catalog:
    """Return the catalogue with each item's `picked` columns. Files whose columns have names may differ in order."""
    items, features, chosen = catalog.items, None, []
    remarks = defaultdict[str, list[str]](list, {remark: list(names) for remark, names in catalog.remarks.items()})
    for layout, picked, left_out in _choices(catalog, asked):
        if not picked:
            raise InputError(
                f"corpus.source: every column of {layout.file} is a time, an index or text. Set corpus.columns"
            )
        if unusable := [layout.labels[at] for at in picked if at in layout.described.spare]:
            raise InputError(
                f"corpus.columns: {listed(unusable)} of {layout.file} holds no numbers to go with the others"
            )
        if layout.is_named or asked or left_out:
            names = [layout.labels[at] for at in picked]
            if features and names != features:
                picked = _in_the_order_of(features, names, layout)
            features = features or names
        chosen.append((layout, picked))
        for at, reason in () if asked else sorted(left_out.items()):
            remarks[reason].append(layout.labels[at])
        if layout.described.has_totals:
            remarks[_TOTALS] += items["file"][layout.holders].tolist()
    _check_units(chosen)
    if asked or catalog.fitted_features or any(layout.described != TableColumns() for layout, _ in chosen):
        items = _with_picked(items, chosen)
    once_each = {remark: list(dict.fromkeys(names)) for remark, names in remarks.items()}
    return replace(catalog, items=items, features=features, remarks=once_each)


def _in_the_order_of(features: list[str], names: list[str], layout: _Layout) -> list[int]:
    if set(names) != set(features):
        raise InputError(
            f"corpus.source: {layout.file} has the columns {listed(names)}, where {listed(features)} are expected. "
            "Name those to study in corpus.columns"
        )
    return picked_among(layout.labels, features, layout.file)


def _check_units(chosen: list[tuple[_Layout, list[int]]]) -> None:
    first_stated: dict[int, tuple[str, str]] = {}
    for layout, picked in chosen:
        for column, at in enumerate(picked if layout.described.units else ()):
            if not (unit := layout.described.units[at]):
                continue
            other_unit, other_file = first_stated.setdefault(column, (unit, layout.file))
            if unit != other_unit:
                raise InputError(
                    f"corpus.source: the column {layout.labels[at]} is in {other_unit} in {other_file}, and in {unit} "
                    f"in {layout.file}. Convert one of them, or leave it out with corpus.columns"
                )


def _with_picked(items: Columns, chosen: list[tuple[_Layout, list[int]]]) -> Columns:
    """Return the items with their chosen columns, and with the length and the rate of those."""
    which, rows, rates = np.zeros(len(items), int), items["rows"].copy(), items["rate"].copy()
    own_rates = items["own_rate"].copy()
    for number, (layout, picked) in enumerate(chosen):
        which[layout.holders] = number
        if not layout.described.rates:
            continue
        rate, *others = {layout.described.rates[at] for at in picked}
        if others:
            at_rates = listed(f"{layout.labels[at]} ({layout.described.rates[at]:g} Hz)" for at in picked)
            raise InputError(f"corpus.columns: {at_rates} of {layout.file} differ in rate. Study one rate at a time")
        rows[layout.holders] = np.round(rows[layout.holders] * rate / max(layout.described.rates))
        rates[layout.holders] = own_rates[layout.holders] = round(rate)
    return items.assign(
        picked=texts(as_text(picked) for _, picked in chosen)[which],
        columns=np.array([len(picked) for _, picked in chosen])[which],
        rows=rows,
        rate=rates,
        own_rate=own_rates,
    )
