"""The problem that an Lp-MKL solver is given, and its solution."""

import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.shards import BinaryProblem


@dataclass(frozen=True)
class SolverSettings:
    """The objective, apart from its rows, and when to stop."""

    p: float
    constant: float
    """1 with an intercept, else 0."""
    tol: float
    deadline: float = float("inf")
    smoothing: float = 0.0
    """The width of the band around the margin in which the hinge is smoothed. Only landmarks take one."""

    def out_of_time(self) -> bool:
        return time.time() >= self.deadline


@dataclass(frozen=True)
class MklProblem:
    binary: BinaryProblem
    positive_cost: float
    negative_cost: float
    settings: SolverSettings

    def costs(self, signs: Integers | Floats) -> Floats:
        """Each row's C, which is 0 where its sign is."""
        costs: Floats = np.array([self.negative_cost, 0.0, self.positive_cost])[signs.astype(np.intp) + 1]
        return costs


class Convergence(NamedTuple):
    """The optimum lies between the dual `bound` and the primal `objective`."""

    objective: float
    bound: float
    steps: int

    @property
    def gap(self) -> float:
        """The relative duality gap."""
        return max(0.0, 1 - self.bound / self.objective)


class MklSolution(NamedTuple):
    """The scores are K_θα."""

    alpha: Floats
    theta: Floats
    convergence: Convergence


def never_cancelled() -> None:
    """The check for cancellation inside a step, which is short enough to need none."""


def hinge_loss(costs: Floats, margins: Floats) -> float:
    return float(costs @ np.maximum(0, 1 - margins))
