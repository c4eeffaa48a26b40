"""The first look at each item: its level, and how many of its vectors are flat, missing or usable."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rgdask.cluster.tasks import Task, total
from rgdask.corpus.blocks import Layout, Tile, live_positions, read_tiles
from rgdask.corpus.preprocess import Level, Preprocessing, Raw, Response
from rgdask.errors import InputError, listed
from rgdask.signals.dither import lattice_step
from rgdask.signals.levels import clipped_count, extremes
from rgdask.signals.windows import Cut
from rgdask.storage.parts import digest

_SUMS = [
    "values",
    "missing",
    "live",
    "total",
    "negative",
    "varies",
    "floored",
    "response",
    "responses",
    "power",
]


def _sum_live(tile: Tile, preprocessing: Preprocessing) -> np.ndarray:
    (raw,) = read_tiles([tile], preprocessing)
    live = tile.live(raw.values, raw.dead)
    return np.array([live.sum(), len(live)])


def _survey_block(
    tiles: Sequence[Tile], preprocessing: Preprocessing, cuts: Sequence[Cut], item_sum: np.ndarray | None
) -> list[tuple[np.ndarray, np.ndarray]]:
    fields = [(name, "f8") for name in _SUMS] + [(name, "i8", (len(cuts),)) for name in ("usable", "defined")]
    rows = np.zeros(len(tiles), [*fields, ("extremes", "f8", (2, 2))])  # type: ignore[arg-type]
    steps = np.full(tiles[0].item.columns if preprocessing.kind == "vectors" else 1, np.inf)
    for row, tile, raw in zip(rows, tiles, read_tiles(tiles, preprocessing), strict=True):
        variables = preprocessing.variables(np.where(raw.dead, np.nan, raw.values) if raw.dead.any() else raw.values)
        response = _survey_tile(row, tile, raw, variables, preprocessing, item_sum)
        for name, dead in (("usable", response.dead), ("defined", response.undefined)):
            row[name] = [np.count_nonzero(live_positions(tile, dead, cut, preprocessing)) for cut in cuts]
        if preprocessing.filter == "none" and not preprocessing.log:
            steps = np.minimum(steps, [lattice_step(values) for values in variables])
    return [(rows, steps)]


def _survey_tile(
    row: np.void, tile: Tile, raw: Raw, variables: np.ndarray, prepare: Preprocessing, item_sum: np.ndarray | None
) -> Response:
    live = tile.live(raw.values, raw.dead)
    row["values"], row["missing"] = raw.values[tile.own].size, np.count_nonzero(raw.missing[tile.own])
    row["extremes"] = extremes(raw.values[tile.own])
    row["varies"] = (np.fmin.reduce(variables, axis=1) < np.fmax.reduce(variables, axis=1)).any()
    row["live"], row["total"] = len(live), live.sum()
    total, count = (row["total"], len(live)) if item_sum is None else item_sum
    mean = total / max(count, 1)
    if prepare.log:
        row["negative"], row["floored"] = np.count_nonzero(live < 0), np.count_nonzero(live < prepare.floor * mean)
    response = prepare.respond(tile.item, raw, Level(mean))
    own = tile.live(response.values, response.dead)
    row["responses"], row["response"], row["power"] = len(own), own.sum(), own @ own
    return response


def _clipped(tile_extremes: np.ndarray, values: np.ndarray, layout: Layout, kind: str) -> np.ndarray:
    """Black is not clipping, but the floor's business; and a table's extremes may well be its labels."""
    shares = np.array([layout.tiles[first].item.clipped for first in layout.first_tiles])
    parts = np.split(tile_extremes, layout.first_tiles[1:])
    for index in np.flatnonzero(np.isnan(shares)) if kind != "vectors" else ():
        shares[index] = clipped_count(parts[index])[: 1 if kind == "images" else 2].sum() / max(values[index], 1)
    return shares


def survey_task(key: str, layout: Layout, preprocessing: Preprocessing, cuts: Sequence[Cut]) -> Task:
    key = digest("survey", key, cuts)

    def unit(index: int) -> Task:
        blocks = layout.units[index]
        item_sum = None
        if len(blocks) > 1 and preprocessing.log:  # the floor is a share of the whole image's mean
            item_sum = total(digest(key, "mean"), "survey", blocks, sum_of)

        def block(at: int) -> Task:
            tiles = layout.tiles[layout.tiles_in(range(at, at + 1))]
            return Task(digest(key, at), "survey", _survey_block, [tiles, preprocessing, cuts, item_sum])

        return total(digest(key, "item"), "survey", blocks, block)

    def sum_of(at: int) -> Task:
        tile = layout.tiles[layout.blocks[at].start]
        return Task(digest(key, "mean", at), "survey", _sum_live, [tile, preprocessing])

    return total(key, "survey", range(len(layout.units)), unit)


@dataclass(frozen=True)
class Survey:
    """All by item, except `usable_by_tile` and `steps`. The last axis of the counts is the cuts."""

    levels: list[Level]
    rms: np.ndarray
    floored: np.ndarray
    missing: np.ndarray
    clipped: np.ndarray
    constant: np.ndarray
    usable_by_tile: np.ndarray
    usable: np.ndarray
    defined: np.ndarray
    steps: np.ndarray  # of the quantisation, by variable

    @classmethod
    def of(cls, parts: list[tuple[np.ndarray, np.ndarray]], layout: Layout, preprocessing: Preprocessing) -> "Survey":
        rows = np.concatenate([rows for rows, _ in parts])
        item_of, firsts = layout.item_of, layout.first_tiles
        sums = {name: np.add.reduceat(rows[name], firsts) for name in [*_SUMS, "usable", "defined"]}
        if sums["negative"].any():
            names = listed(layout.tiles[firsts[index]].item.name for index in np.flatnonzero(sums["negative"]))
            raise InputError(
                f"negative values have no logarithm: {names}. If these are not intensities, set corpus.log=false"
            )
        live = np.maximum(sums["live"], 1)
        centred = preprocessing.kind == "images" and preprocessing.filter == "none"
        centre = sums["response"] / live * centred
        rms = np.sqrt(np.maximum(sums["power"] / np.maximum(sums["responses"], 1) - centre**2, 0))
        constant = sums["varies"] == 0
        gain = 1 / np.where((rms > 0) & preprocessing.normalize, rms, 1)
        levels = [Level(*level) for level in np.column_stack([sums["total"] / live, centre, gain]).tolist()]
        return cls(
            levels,
            np.where(constant, 0, rms),
            sums["floored"] / live,
            sums["missing"] / np.maximum(sums["values"], 1),
            _clipped(rows["extremes"], sums["values"], layout, preprocessing.kind),
            constant,
            rows["usable"] * ~constant[item_of, None],
            sums["usable"] * ~constant[:, None],
            sums["defined"],
            np.min([steps for _, steps in parts], axis=0),
        )
