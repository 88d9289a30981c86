"""The problem on Nyström features, as rounds over row shards that keep no features.

It minimises P(w) + Σ C_i·h(1 − y_i·w·φ_i), as `coordinate_ascent` does. A round scans every row at the present w. It
brings the loss's exact tangent, and a sample of the rows most likely to cross the margin. The next w minimises the
objective with the sample's hinges in full and the tangent for all other rows. A sample says little about the exact
hinge, so that one is smoothed, in a band that narrows to what `tol` allows.

It stops when the relative duality gap, of the problem's own loss over all rows, is at most `tol`, after `MAX_ROUNDS`,
or at the time limit.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from measurefit.arrays import Floats, Integers
from measurefit.learn.executor import ByShard, Executor, add, concatenate
from measurefit.learn.mkl.basis import Expansion, times, transposed_times
from measurefit.learn.mkl.building import BuildBudget, BuildUnfinished
from measurefit.learn.mkl.coordinate_ascent import (
    BlockPenalty,
    MappedProblem,
    coordinate_ascent,
    hinge_bound,
    hinge_derivatives,
    smoothed_hinge,
)
from measurefit.learn.mkl.distinct import distinct_rows
from measurefit.learn.mkl.kernels import Bank
from measurefit.learn.mkl.landmarks_in_memory import MAX_PASSES, LandmarkFit
from measurefit.learn.mkl.nystrom import FeatureMap, LandmarkDraw, draw_rows, merge_draws
from measurefit.learn.mkl.problem import Convergence, MklProblem, SolverSettings
from measurefit.learn.shards import Features, Shard

SAMPLE_ROWS, MAX_ROUNDS, SAMPLE_PASSES = 20_000, 60, 30
STEP_SIZES = 0.5 ** np.arange(8)


class ScanTask(NamedTuple):
    problem: MklProblem
    previous: Expansion
    current: Expansion
    smoothing: float
    sample_size: float
    seed: tuple[int, ...]


class ScanSums(NamedTuple):
    line_losses: Floats
    """The smoothed hinge at each of `STEP_SIZES`, on the way from the previous scores to the current ones."""
    loss: float
    """The problem's own loss at the current scores."""
    smoothing_error: float
    """How far the tangent lies below that loss."""
    offset: float
    """The tangent where every score is 0."""
    alpha: float
    rows: int


class SampledRows(NamedTuple):
    signs: Floats
    costs: Floats
    beta: Floats
    chances: Floats


class Scan(NamedTuple):
    """What a round brings."""

    sums: ScanSums
    basis_sums: list[Floats]
    """Each kernel's Σ α·(basis values)."""
    sample: SampledRows
    features: Features
    """Of the sample."""

    @property
    def samples_every_row(self) -> bool:
        return len(self.features) == self.sums.rows


def fit_sampled(
    executor: Executor, bank: Bank, draw: LandmarkDraw, problem: MklProblem, start: LandmarkFit | None, memory: int
) -> LandmarkFit:
    settings = problem.settings
    drawn = executor.map_reduce(draw_rows, draw, merge_draws)
    budget = BuildBudget.until(draw.deadline(settings), executor.monitor)
    feature_map = FeatureMap.of(bank, drawn, draw.landmarks, budget, centred=settings.constant > 0)
    penalty = BlockPenalty(feature_map.blocks, replace(settings, tol=0.8 * settings.tol))
    sample_size = min(SAMPLE_ROWS, max(1000, memory // (4 * feature_map.dense_width)))
    solver = SampledSolver(executor, problem, draw, feature_map, penalty, sample_size)
    w = start.w if start is not None and start.landmarks == draw.landmarks else np.zeros(len(feature_map.blocks))
    w, convergence = solver.solve(w)
    return LandmarkFit(draw.landmarks, feature_map.expansion(w), w, penalty.theta(w), convergence)


@dataclass(frozen=True)
class SampledSolver:
    executor: Executor
    problem: MklProblem
    draw: LandmarkDraw
    feature_map: FeatureMap
    penalty: BlockPenalty
    sample_size: int

    def solve(self, w: Floats) -> tuple[Floats, Convergence]:
        """The best weights that it finds from these."""
        settings, previous, may_backtrack = self.problem.settings, w, False
        best, upper, lower = w, np.inf, 0.0
        smoothing = max(settings.smoothing, 0.5 if w.any() else 1.0)
        for rounds in range(1, MAX_ROUNDS + 1):
            scan = self.scan(previous, w, smoothing, rounds)
            objective = scan.sums.loss + self.penalty.primal(w)
            if objective < upper:
                best, upper = w, objective
            if Convergence(upper, lower, rounds).gap <= settings.tol or (settings.out_of_time() and w.any()):
                break
            # A step that crossed rows which the sample missed is shortened, once.
            if may_backtrack and (size := self.best_step_size(scan, previous, w)) < 1:
                w, may_backtrack = previous + size * (w - previous), False
                continue
            if scan.samples_every_row:
                smoothing = settings.smoothing
            elif w.any():
                smoothing = narrowed(smoothing, scan.sums.smoothing_error, objective, settings)
            try:
                next_w, bound = self.solve_on_sample(scan, w, smoothing, upper)
            except BuildUnfinished:
                if not best.any():
                    raise
                break
            lower = max(bound, lower)
            if Convergence(upper, lower, rounds).gap <= settings.tol:
                break
            previous, w, may_backtrack = w, next_w, bool(w.any())
        return best, Convergence(upper, lower, rounds)

    def scan(self, previous: Floats, w: Floats, smoothing: float, round_number: int) -> Scan:
        ends = self.feature_map.expansion(previous), self.feature_map.expansion(w)
        sizes = self.sample_size * np.array(self.executor.shard_rows) / sum(self.executor.shard_rows)
        tasks = [
            ScanTask(self.problem, *ends, smoothing, float(size), (self.draw.seed, round_number)) for size in sizes
        ]
        return self.executor.map_reduce(scan_shard, ByShard(tasks), merge_scans)

    def best_step_size(self, scan: Scan, previous: Floats, w: Floats) -> float:
        penalties = [self.penalty.primal(previous + size * (w - previous)) for size in STEP_SIZES]
        return float(STEP_SIZES[np.argmin(scan.sums.line_losses + penalties)])

    def solve_on_sample(self, scan: Scan, w: Floats, smoothing: float, objective: float) -> tuple[Floats, float]:
        """The next weights, and a dual bound on the whole problem. A sampled row stands for 1/chance rows."""
        settings, monitor = self.problem.settings, self.executor.monitor
        signs, costs, beta, chances = scan.sample
        mapped = self.feature_map.mapped(scan.features, BuildBudget.until(self.draw.deadline(settings), monitor))
        sample = MappedProblem(mapped, np.arange(len(signs)), signs, costs / chances, smoothing)
        v, start = self.feature_map.feature_sum(scan.basis_sums, scan.sums.alpha), beta / chances
        target = 0.01 * settings.tol * objective if w.any() and not scan.samples_every_row else None
        passes = MAX_PASSES if scan.samples_every_row else SAMPLE_PASSES
        result = coordinate_ascent(sample, self.penalty, start, v, self.penalty.theta(w), target, passes, monitor.check)

        # A row's β is feasible for the whole problem only once its change is cut back to the row's own box.
        change = np.clip(result.beta - start, -beta, costs - beta)
        gain = change.sum() + settings.smoothing / 2 * (change @ (1 - (2 * beta + change) / costs))
        return result.w, scan.sums.offset + float(gain) - self.penalty.dual(v + sample.feature_sum(change))


def narrowed(smoothing: float, error: float, objective: float, settings: SolverSettings) -> float:
    """A smoothing whose error, which goes with its square, leaves part of `tol` to the solver. At most halved."""
    if error <= 0.6 * settings.tol * objective:
        return smoothing
    factor: float = (0.4 * settings.tol * objective / error) ** 0.5
    return max(settings.smoothing, smoothing * max(0.5, factor))


def scan_shard(shard: Shard, task: ScanTask) -> Scan:
    rows, signs, costs = distinct_rows(shard, task.problem)
    scores, beta, squares, basis_sums = score_and_sum(shard.features, rows, signs, costs, task)
    previous, margins = signs * scores.T

    along = (1 - previous - size * (margins - previous) for size in STEP_SIZES)
    line_losses = np.array([smoothed_hinge(costs, slack, task.smoothing) for slack in along])
    loss = smoothed_hinge(costs, 1 - margins, task.problem.settings.smoothing)
    offset = hinge_bound(beta, costs, np.ones(len(rows)), task.problem.settings.smoothing)
    sums = ScanSums(line_losses, loss, loss - offset + float(beta @ margins), offset, float(signs @ beta), len(rows))

    chances = inclusion_chances(costs * np.sqrt(squares), previous, margins, task)
    drawn = np.random.default_rng([*task.seed, shard.first_row]).random(len(rows)) < chances
    sample = SampledRows(signs[drawn], costs[drawn], beta[drawn], chances[drawn])
    return Scan(sums, basis_sums, sample, shard.features.take(rows[drawn]))


def score_and_sum(
    features: Features, rows: Integers, signs: Floats, costs: Floats, task: ScanTask
) -> tuple[Floats, Floats, Floats, list[Floats]]:
    """All that needs the rows' basis values, so that those are computed once.

    It gives each row's previous and current score, its β, an estimate of its ‖φ‖², and `Scan.basis_sums`.
    """
    previous, current, basis = task.previous, task.current, task.current.basis
    weights = [np.column_stack(both).astype(np.float32) for both in zip(previous.weights, current.weights, strict=True)]
    scores = np.tile([previous.intercept, current.intercept], (len(rows), 1))
    beta, squares = np.zeros(len(rows)), np.ones(len(rows))
    basis_sums: list[Floats] = [np.zeros(len(each)) for each in weights]
    if not any(each.any() for each in current.weights):  # at w = 0 a plain sample is less noisy than the tangent
        return scores, beta, squares, basis_sums
    for chunk, points in basis.chunks(features.take(rows)):
        values = list(basis.values(points))
        scores[chunk] += sum(times(dense, sparse, weights[kernel]) for kernel, dense, sparse in values)
        beta[chunk] = costs[chunk] * hinge_derivatives(1 - signs[chunk] * scores[chunk, 1], task.smoothing)
        alpha = (signs[chunk] * beta[chunk] / costs.max()).astype(np.float32)
        for kernel, dense, sparse in values:
            basis_sums[kernel] += costs.max() * transposed_times(dense, sparse, alpha)
        for linear in (kernel for kernel in basis.bank.kernels if kernel.kind == "linear"):
            squares[chunk] += linear.scale * points[linear.view].squares / len(values)
    return scores, beta, squares, basis_sums


def inclusion_chances(weights: Floats, previous: Floats, margins: Floats, task: ScanTask) -> Floats:
    """Most of the sample lies near the margin. The rest is of rows that have had a loss, all of them if few have."""
    if len(weights) <= task.sample_size:
        return np.ones(len(weights))
    distances = np.maximum(np.abs(1 - margins), task.smoothing / 2) + 0.01
    has_loss = np.minimum(previous, margins) < 1 + task.smoothing / 2
    by_nearness = proportional_chances(weights / distances**2, 0.8 * task.sample_size)
    by_loss = proportional_chances(weights * has_loss, 0.2 * task.sample_size)
    chances: Floats = np.maximum(by_nearness, by_loss)
    return chances


def proportional_chances(importance: Floats, size: float) -> Floats:
    """Chances in proportion to importance, but at most 1, that add up to `size`."""
    if np.count_nonzero(importance) <= size:
        return np.where(importance > 0, 1.0, 0.0)
    chances: Floats = importance / importance.max()
    for _ in range(10):
        chances = np.minimum(1, chances * (size / chances.sum()))
    return chances


def merge_scans(scans: Sequence[Scan]) -> Scan:
    sums, basis_sums, samples, features = zip(*scans, strict=True)
    by_kernel = [add(each) for each in zip(*basis_sums, strict=True)]
    return Scan(add(sums), by_kernel, concatenate(samples), Features.stack(features))
