"""Joachims' one-slack cutting-plane method (SVM-perf), with SMLM's L1 penalty or with its own L2 one.

Scores t are in margin units, and the loss is R(t) = max over label tuples of Δ + slopes · t.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import highspy
import numpy as np
from numba import njit
from scipy import sparse

MOST_PLANES = 600


class Encoded(NamedTuple):
    """Rows as a dense block and then a sparse one, with the positives first."""

    numbers: np.ndarray
    levels: Any
    positives: int

    @classmethod
    def of(cls, X: np.ndarray, y: np.ndarray) -> "Encoded":
        """The 0/1 columns at the end of X make the sparse block."""
        split = np.flatnonzero(((X != 0) & (X != 1)).any(axis=0)).max(initial=-1) + 1
        order = np.argsort(-y, kind="stable")
        return cls(X[order, :split].astype(np.float32), sparse.csr_array(X[:, split:])[order], int(y.sum()))

    @property
    def width(self) -> int:
        return self.numbers.shape[1] + self.levels.shape[1]

    def labels(self) -> np.ndarray:
        return (np.arange(len(self.numbers)) < self.positives).astype(np.int32)

    def plane(self, measure: str, weights: np.ndarray, constant: float) -> tuple[float, np.ndarray]:
        """Δ and the gradient of the worst tuple. The last weight is of a feature that is `constant` in all rows."""
        split = self.numbers.shape[1]
        scores = self.levels @ weights[split:-1]
        scores += self.numbers @ weights[:split].astype(np.float32) + constant * weights[-1]
        delta, up, down = WORST[measure](scores[: self.positives], scores[self.positives :])
        slopes = np.concatenate([-up, down])
        dense = slopes.astype(np.float32) @ self.numbers
        return delta, np.concatenate([dense, slopes @ self.levels, [constant * slopes.sum()]])


Worst = tuple[float, np.ndarray, np.ndarray]
"""Δ, and the size of each positive's slope and of each negative's."""


def lowest(values: np.ndarray, ordered: np.ndarray, count: int) -> np.ndarray:
    """1 for the `count` lowest values. Those that tie at the end share the last places."""
    if count == 0:
        return np.zeros(len(values))
    cut = ordered[count - 1]
    below, through = ordered.searchsorted(cut), ordered.searchsorted(cut, "right")
    return (values < cut) + (values == cut) * ((count - below) / (through - below))


def worst_f1(up: np.ndarray, down: np.ndarray) -> Worst:
    """The value is concave in the false alarms, so one bisection finds their best count for every count of misses."""
    P, misses = len(up), np.arange(len(up) + 1)
    # A false alarm adds at most 1/2P to Δ, so a negative below −1 is never worth flipping.
    lows, margins = np.sort(up), np.sort(-down[down > -1])
    kept, base, gates = 2.0 * (P - misses), 2.0 * P - misses, np.append(margins / (2 * P), np.inf)
    alarms = np.zeros(P + 1, int)
    for power in reversed(range(len(margins).bit_length())):
        last = np.minimum(alarms + (2**power - 1), len(margins))
        alarms += 2**power * (kept > gates[last] * (base + last) * (base + last + 1))
    deltas = 1 - kept / (base + alarms)
    m = int(np.argmax(deltas - (np.append(0, lows.cumsum()) + np.append(0, margins.cumsum())[alarms]) / (2 * P)))
    return deltas[m], lowest(up, lows, m) / (2 * P), lowest(-down, margins, alarms[m]) / (2 * P)


def worst_prbep(up: np.ndarray, down: np.ndarray) -> Worst:
    P, most = len(up), min(len(up), len(down))
    lows, margins = np.sort(up), np.sort(-down)
    swaps = int(np.count_nonzero(lows[:most] + margins[:most] < 2))
    return swaps / P, lowest(up, lows, swaps) / (2 * P), lowest(-down, margins, swaps) / (2 * P)


def worst_auroc(up: np.ndarray, down: np.ndarray) -> Worst:
    """Each row's count of pairs within the margin, by sorting."""
    pairs, lowered = len(up) * len(down), up - 1
    order = np.argsort(lowered)
    of_down = lowered[order].searchsorted(down)
    of_up = np.empty(len(up))
    of_up[order] = len(down) - np.bincount(of_down, minlength=len(up) + 1).cumsum()[:-1]
    return of_up.sum() / pairs, of_up / pairs, of_down / pairs


WORST: dict[str, Callable[[np.ndarray, np.ndarray], Worst]] = {
    "f1": worst_f1,
    "prbep": worst_prbep,
    "auroc": worst_auroc,
}


def quiet_highs(**options: Any) -> Any:
    programme = highspy.Highs()
    for option, value in ({"output_flag": False, "presolve": "off"} | options).items():
        programme.setOptionValue(option, value)
    return programme


def l1_cutting_plane(rows: Encoded, measure: str, price: float, tol: float, seconds: float) -> float | None:
    """The least R + price·‖w‖₁ with a free intercept, or None if the time ends before the gap is `tol`.

    The master is solved in its dual form, a mix of planes, so that each new plane is a column for a warm simplex.
    """
    deadline, size = time.perf_counter() + seconds, rows.width + 1
    prices, master = np.append(np.full(rows.width, price), 0), quiet_highs(simplex_strategy=4)
    master.addRows(size + 1, np.append(-prices, 0), np.append(prices, 1), 0, [0], [], [])
    weights, upper, idle, places = np.zeros(size), np.inf, np.empty(0), np.arange(size + 1, dtype=np.int32)
    while time.perf_counter() < deadline:
        delta, gradient = rows.plane(measure, weights, float(measure == "f1"))
        upper = min(upper, delta + gradient @ weights + prices @ np.abs(weights))
        master.addCol(-delta, 0, np.inf, size + 1, places, np.append(gradient, 1))
        master.run()
        if upper + master.getObjectiveValue() <= tol * upper:
            return float(upper)
        solution = master.getSolution()
        weights = np.array(solution.row_dual[:-1])
        idle = (np.append(idle, 0) + 1) * (np.array(solution.col_value) <= 0)
        if idle.max() > 100:  # SVM-perf too forgets a plane that has been slack for 50 rounds
            master.deleteCols(int((idle > 50).sum()), np.flatnonzero(idle > 50).astype(np.int32))
            idle = idle[idle <= 50]
    return None


def l2_path(rows: Encoded, measure: str, ridges: Iterable[float], tol: float = 0.01) -> Iterator[np.ndarray]:
    """For each ridge, the weights that minimise R + ridge/2·‖w‖². The last is the intercept, penalised as in SVM-perf.

    A plane holds for every ridge, so the path keeps them. Plane 0 is R ≥ 0.
    """
    deltas, gradients = np.zeros(MOST_PLANES), np.zeros((MOST_PLANES, rows.width + 1))
    gram, mix, count = np.zeros((MOST_PLANES, MOST_PLANES)), np.eye(1, MOST_PLANES)[0], 1
    for ridge in ridges:
        upper, best = np.inf, gradients[0]
        for _ in range(2000):
            improve_mix(gram, deltas, mix, count, ridge, 0.2 * tol * min(upper, 1))
            weights = -(mix[:count] @ gradients[:count]) / ridge
            penalty = ridge / 2 * weights @ weights
            delta, gradient = rows.plane(measure, weights, float(measure == "f1"))
            if (value := delta + gradient @ weights + penalty) < upper:
                upper, best = value, weights
            if upper - (mix @ deltas - penalty) <= tol * upper:
                break
            slot = count if count < MOST_PLANES else 1 + int(mix[1:].argmin())
            count, mix[0], mix[slot] = max(count, slot + 1), mix[0] + mix[slot], 0
            deltas[slot], gradients[slot] = delta, gradient
            gram[slot, :count] = gram[:count, slot] = gradients[:count] @ gradient
        yield best


@njit(cache=True, nogil=True)
def improve_mix(gram: Any, deltas: Any, mix: Any, count: int, ridge: float, slack: float) -> None:
    """Maximise mix·Δ − mix·gram·mix / 2·ridge on the simplex, in place, by moving weight between two planes."""
    values = deltas[:count].copy()
    for k in np.flatnonzero(mix):
        values -= mix[k] / ridge * gram[k, :count]
    for _ in range(2000):
        to, source, gain, amount, mean = values.argmax(), 0, 0.0, 0.0, 0.0
        for k in range(count):
            if mix[k] > 0:
                mean += mix[k] * values[k]
                rise, bend = values[to] - values[k], (gram[to, to] + gram[k, k] - 2 * gram[to, k]) / ridge + 1e-12
                step = min(rise / bend, mix[k])
                if step * (rise - step * bend / 2) > gain:
                    source, gain, amount = k, step * (rise - step * bend / 2), step
        if values[to] - mean <= slack:
            return
        mix[to] += amount
        mix[source] -= amount
        for k in range(count):
            values[k] -= amount / ridge * (gram[to, k] - gram[source, k])
