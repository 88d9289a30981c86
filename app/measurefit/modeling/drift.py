"""How far each column of a new table has moved from the training table."""

from typing import Literal

import numpy as np
from scipy.special import chdtrc

from measurefit.arrays import Floats, Integers
from measurefit.modeling.profiles import GAP, OTHER, Profile
from measurefit.problems import Record
from measurefit.tables.cells.dates import spell_date

NOTABLE_PSI = 0.1
FALSE_ALARM_CHANCE = 0.01
"""For the whole table, however many columns it has."""


class Change(Record):
    cells: str
    """Which cells, such as `basic`, `over 40` or `missing`."""
    before: float
    """Their share of the training rows."""
    after: float


class Drift(Record):
    column: str
    compared: Literal["values", "lengths"]
    """Texts and vectors are compared by their lengths only."""
    psi: float
    """The population stability index. Under 0.1 is commonly read as no change, and over 0.25 as a large one."""
    drifted: bool
    """Whether `psi` is at least 0.1, and more than chance explains for tables of these sizes."""
    largest_change: Change


def drift_by_column(profiles: list[Profile], before: Integers, after: Integers) -> list[Drift]:
    """Largest first. The counts are columns × bins."""
    drifts = [_drift(*each, len(profiles)) for each in zip(profiles, before, after, strict=True)]
    return sorted(drifts, key=lambda drift: (not drift.drifted, -drift.psi))


def _drift(profile: Profile, before: Integers, after: Integers, tests: int) -> Drift:
    bins = np.flatnonzero(before + after)
    counts = np.array([before[bins], after[bins]], float)
    rows, pooled = counts.sum(axis=1, keepdims=True), counts.sum(axis=0) / counts.sum()
    # Half a row in each bin keeps the index finite where one table has none.
    old, new = (counts + 0.5) / (rows + 0.5 * len(bins))
    psi = float((new - old) @ np.log(new / old))
    # The likelihood ratio, unlike Pearson's statistic, makes little of one row in a rare bin.
    surprise = 2 * float((counts * np.log(np.maximum(counts, 1) / (rows * pooled))).sum())
    beyond_chance = len(bins) > 1 and chdtrc(len(bins) - 1, max(surprise, 0)) < FALSE_ALARM_CHANCE / tests
    old, new = counts / rows
    most = int(np.argmax(new - old))
    return Drift(
        column=profile.column.name,
        compared="lengths" if profile.column.type in ("text", "vector") else "values",
        psi=psi,
        drifted=bool(psi >= NOTABLE_PSI and beyond_chance),
        largest_change=Change(cells=_bin_name(profile, int(bins[most])), before=old[most], after=new[most]),
    )


def _bin_name(profile: Profile, place: int) -> str:
    if place in (GAP, OTHER):
        return "missing" if place == GAP else "any other value"
    if profile.column.type == "category":
        return profile.levels[place]
    edges: Floats = np.append(profile.quantiles[0], profile.edges[1:])
    names = [spell_date(edge) if profile.column.type == "datetime" else f"{edge:.6g}" for edge in edges.tolist()]
    if place in (0, len(names)):
        return f"over {names[-1]}" if place else f"under {names[0]}"
    if names[place - 1] == names[place]:
        return names[place]
    return f"{'over ' * (place > 1)}{names[place - 1]}, up to {names[place]}"
