"""Whether estimates on real tables keep the properties that information has. Each should hold in 95% of the cases.

python benchmarks/real_tables.py [development] [held-back]
"""

from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import combinations

import harness
import numpy as np
import tables
from threadpoolctl import threadpool_limits

from rgdask import InputError, independence_test, mutual_information

MOST_PAIRS, MOST_GROUPS = 30, 6  # of one table
MOST_SEEDED = 10  # questions of one table that are tested with eight seeds


def bits(table, x, y):
    try:
        return mutual_information(table[x], table[y])
    except InputError:
        return np.nan


def questions(table, target, rng):
    """Return some pairs of columns, and some sets of columns against the target: all of them, and random subsets."""
    pairs = [([first], second) for first, second in combinations(table.columns, 2)]
    features = table.columns.drop(target)
    subsets = [list(rng.permutation(features)[: rng.integers(2, 9)]) for _ in range(MOST_GROUPS - 1)]
    groups = {tuple(sorted(subset)) for subset in [features, *subsets] if len(subset) > 1}
    return [pairs[at] for at in rng.permutation(len(pairs))[:MOST_PAIRS]], [(list(x), target) for x in sorted(groups)]


def is_whole(column):
    return column.dtype.kind in "if" and bool((column.dropna() % 1 == 0).all())


def checks(name, target):
    """Return, for each property, whether it holds in each case, with a description of the case."""
    table, rng, found = tables.load(name), np.random.default_rng(0), defaultdict(list)
    table = table.loc[:, table.nunique() > 1]
    shuffled = table.sample(frac=1, random_state=0)
    pairs, groups = questions(table, target, rng)
    for x, y in pairs + groups:
        expected, case = bits(shuffled, x, y), f"{name}: {x[:3]} of {len(x)} against {y}"
        if np.isnan(expected):  # Copies of a column are refused in any order.
            continue
        key = rng.choice(table.columns)
        orders = {
            "shipped order": table,
            "label order": table.sort_values(target, kind="stable"),
            "a column's order": table.sort_values(key, kind="stable"),
        }
        for order, ordered in orders.items():
            got = bits(ordered, x, y)
            found[order].append(
                (abs(got - expected) <= max(0.05, 0.1 * expected), f"{case}, {key}: {got!r}; {expected!r}")
            )
        if whole := [column for column in [*x, y] if is_whole(table[column])]:
            halves = bits(shuffled.assign(**{column: shuffled[column] + 0.5 for column in whole}), x, y)
            found["whole numbers"].append((expected >= halves - 1e-9, f"{case}: {expected!r}; {halves!r}"))
        if len(x) > 1:
            together, alone = bits(table, x, y), np.nanmax([bits(table, [column], y) for column in x])
            found["group and best column"].append((together >= 0.9 * alone, f"{case}: {together!r}; {alone}"))
    for x, y in pairs[: MOST_SEEDED - 3] + groups[:3]:
        try:
            tests = [independence_test(table[x], table[y], random_state=seed) for seed in range(8)]
        except InputError:
            continue
        case, (lows, highs) = f"{name}: {x[:3]} of {len(x)} against {y}", np.transpose([t.interval for t in tests])
        found["interval and p-value"] += [(test.interval[0] == 0 or test.p_value < 0.05, case) for test in tests]
        found["intervals of eight seeds"].append(
            (lows.max() <= highs.min(), f"{case}: {lows.round(2)} {highs.round(2)}")
        )
    return found


def report(half):
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        by_table = dict(zip(half, pool.map(checks, half, half.values()), strict=True))
    for name in dict.fromkeys(name for found in by_table.values() for name in found):
        cases = [case for found in by_table.values() for case in found[name]]
        of_others = [
            holds for table, found in by_table.items() if table not in tables.PANELS for holds, _ in found[name]
        ]
        print(
            f"{name}: {np.mean([holds for holds, _ in cases]):.1%} of {len(cases)}; "
            f"without the panels, {np.mean(of_others):.1%} of {len(of_others)}"
        )
        print("".join(f"    {case}\n" for holds, case in cases if not holds), end="")


if __name__ == "__main__":
    harness.main({"development": partial(report, tables.DEVELOPMENT), "held-back": partial(report, tables.HELD_BACK)})
