"""Lp-MKL as a `Method`: it picks the solver that the memory allows, and fits candidates with it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from measurefit.arrays import Floats
from measurefit.encoding.encoder import Encoder
from measurefit.learn.class_counts import class_counts
from measurefit.learn.executor import Executor, concatenate
from measurefit.learn.mkl.basis import Expansion
from measurefit.learn.mkl.building import BuildUnfinished
from measurefit.learn.mkl.distinct import first_copies
from measurefit.learn.mkl.exact import SupportFit, exact_scores, fit_newton, fit_sublbfgs
from measurefit.learn.mkl.landmarks_in_memory import LandmarkFit, fit_in_memory
from measurefit.learn.mkl.landmarks_sampled import fit_sampled
from measurefit.learn.mkl.nystrom import FALLBACK_LANDMARKS, LandmarkDraw
from measurefit.learn.mkl.problem import MklProblem, SolverSettings
from measurefit.learn.mkl.working_set import WorkingSetLimits, fit_working_set, support_expansion
from measurefit.learn.ranking import Ranking
from measurefit.learn.shards import BinaryProblem, Shard
from measurefit.model.summary import Explanation
from measurefit.specification.lp_mkl_params import LpMklParams
from measurefit.training.learner import CandidateResult, FinishedFit, Judgement, TrainingSetup
from measurefit.training.lp_mkl.bank import NamedBank, bank_of, most_matrices
from measurefit.training.lp_mkl.explanation import (
    SolverName,
    kernel_weights,
    params_used,
    solver_report,
    solver_warnings,
)
from measurefit.training.lp_mkl.param_checks import class_weights
from measurefit.training.lp_mkl.search import History, KernelCandidate, KernelSearch, ranking_quality
from measurefit.training.lp_mkl.to_scorer import scorer_of

FULL_KERNELS_TUNING_TOL, LARGE_TUNING_TOL = 0.05, 0.02
"""The duality gaps at which fits stop while tuning. Newton mostly lands far inside its own."""
FITS_AT_ONCE, MIN_SHARD_ROWS = 2, 128
MIN_WORKING_ROWS, SMALL_SUPPORT, INTRICATE_LANDMARKS = 64, 2500, 1024

SolverFit: TypeAlias = SupportFit | LandmarkFit


def shard_count(params: LpMklParams, setup: TrainingSetup, requested: int | None, by_size: int) -> int:
    """Full kernel matrices need every row in one place, and a tiny shard costs a round more than its rows do."""
    if kernels_fit(params, setup):
        return 1
    return min(requested, max(1, setup.rows // MIN_SHARD_ROWS)) if requested else by_size


def kernels_fit(params: LpMklParams, setup: TrainingSetup) -> bool:
    scratch = FITS_AT_ONCE * (3 if params.solver == "sublbfgs" else 1)
    needed = 4 * setup.rows**2 * (most_matrices(params, setup.encoder) + scratch)
    return not params.asks_for_landmarks and needed <= setup.limits.max_kernel_bytes


def prepare(params: LpMklParams, setup: TrainingSetup, executor: Executor, positives: Sequence[int]) -> "KernelLearner":
    named = bank_of(params, setup.encoder, setup.sample)
    full_kernels = kernels_fit(params, setup) and len(executor.shard_rows) == 1
    search = KernelSearch(params, len(named.specs), full_kernels, setup.rows, setup.measure.name)
    memory = setup.limits.max_kernel_bytes
    weights = class_weights(params, setup.labels)
    return KernelLearner(params, named, search, full_kernels, memory, setup.training_parts, setup.seed, weights)


@dataclass(frozen=True)
class KernelFit:
    candidate: KernelCandidate
    problem: MklProblem
    solution: SolverFit
    is_fallback: bool = False
    """Whether it is a fit on a few landmarks, made because the time was up."""
    unsmoothed: "KernelFit | None" = None
    """With a smoothed hinge, the last fit without one. The search goes on from there if smoothing does not help."""


@dataclass(frozen=True)
class KernelLearner:
    params: LpMklParams
    named: NamedBank
    search: KernelSearch
    full_kernels: bool
    """Whether the kernels between all rows fit in memory."""
    memory: int
    training_parts: tuple[int, ...]
    seed: int
    class_weights: tuple[float, ...]
    """By label, for a candidate that does not balance the classes."""

    @property
    def expected_trials(self) -> int:
        return self.search.expected_trials

    def propose(self, positive: int, history: Sequence[CandidateResult]) -> KernelCandidate | None:
        return self.search.propose([(tried.candidate, tried.quality) for tried in history])

    def choose(self, history: History) -> KernelCandidate:
        return self.search.choose(history)

    def judge(self, ranking: Ranking, candidate: KernelCandidate) -> Judgement:
        return Judgement(ranking_quality(ranking.positives, ranking.negatives, self.search.measure))

    def fit(
        self,
        executor: Executor,
        binary: BinaryProblem,
        candidate: KernelCandidate,
        start: KernelFit | None,
        *,
        final: bool,
    ) -> KernelFit:
        costs = self.row_weights(executor, binary, candidate) * candidate.C / candidate.lambda_
        loose = FULL_KERNELS_TUNING_TOL if self.full_kernels and not candidate.smoothing else LARGE_TUNING_TOL
        tol = self.params.tol if final else max(self.params.tol, loose)
        constant = float(self.params.fit_intercept)
        settings = SolverSettings(candidate.p, constant, tol, executor.monitor.deadline, candidate.smoothing)
        problem = MklProblem(binary, float(costs[0]), float(costs[1]), settings)
        if not executor.monitor.out_of_time() or (start is not None and not start.is_fallback):
            try:
                if final and start is not None and not start.is_fallback:
                    return self.fit_final(executor, problem, candidate, start)
                return self.fit_candidate(executor, problem, candidate, start)
            except BuildUnfinished:
                if start is not None:  # its bound is of another problem
                    convergence = start.solution.convergence._replace(bound=0.0)
                    return replace(start, solution=replace(start.solution, convergence=convergence))
        solution = self.fit_landmarks(executor, problem, min(FALLBACK_LANDMARKS, candidate.landmarks), None)
        return KernelFit(candidate, problem, solution, is_fallback=True)

    def row_weights(self, executor: Executor, binary: BinaryProblem, candidate: KernelCandidate) -> Floats:
        """Of a positive row and of a negative one. Against several classes, the second is their rows' mean."""
        labels = range(len(self.class_weights))
        sizes = np.array([size for size, _ in class_counts(executor, binary.parts, labels)])
        others = np.arange(len(sizes)) != binary.positive
        if candidate.class_weight == "balanced":
            return np.asarray(sizes.sum() / (2 * np.array([sizes[binary.positive], sizes[others].sum()])))
        return np.array([self.class_weights[binary.positive], np.average(self.class_weights, weights=sizes * others)])

    def fit_final(
        self, executor: Executor, problem: MklProblem, candidate: KernelCandidate, start: KernelFit
    ) -> KernelFit:
        """Begun afresh, so that the scores depend on the parameters and not on the search that found them.

        A working set would be too slow to find again. A fit that the time limit cuts short may do better from `start`.
        """
        solution, late, fits = start.solution, executor.monitor.out_of_time(), []
        if isinstance(solution, LandmarkFit) and not late:
            afresh = self.fit_landmarks(executor, problem, solution.landmarks, None)
            fits.append(KernelFit(candidate, problem, afresh))
        elif self.full_kernels and not late:
            fits.append(self.fit_candidate(executor, problem, candidate, None))
        if not fits or executor.monitor.out_of_time():
            fits.append(self.fit_candidate(executor, problem, candidate, start))
        return min(fits, key=lambda fit: fit.solution.convergence.objective)

    def fit_candidate(
        self, executor: Executor, problem: MklProblem, candidate: KernelCandidate, start: KernelFit | None
    ) -> KernelFit:
        unsmoothed = start.unsmoothed if start is not None and start.candidate.smoothing else start
        solution: SolverFit
        if candidate.smoothing or self.params.landmarks is not None:
            solution = self.fit_landmarks(executor, problem, candidate.landmarks, start)
        elif self.full_kernels:
            solve = fit_sublbfgs if self.params.solver == "sublbfgs" else fit_newton
            solution = solve(executor, self.named.bank, problem, exact_solution(unsmoothed))
        else:
            solution = self.fit_large(executor, problem, candidate, unsmoothed)
        return KernelFit(candidate, problem, solution, unsmoothed=unsmoothed if candidate.smoothing else None)

    def fit_large(
        self, executor: Executor, problem: MklProblem, candidate: KernelCandidate, start: KernelFit | None
    ) -> SolverFit:
        """The exact problem on a working set while its support is small, and otherwise landmarks.

        The support may take all the memory there is once more landmarks have been shown to help, or where this
        candidate was exact on fewer rows.
        """
        last, count = start.solution if start else None, candidate.landmarks
        if isinstance(last, LandmarkFit) and not last.landmarks < INTRICATE_LANDMARKS <= count:
            return self.fit_landmarks(executor, problem, count, start)
        bank, warm = self.named.bank, exact_solution(start)
        if start is not None and warm is not None and start.problem == problem:  # only the landmarks differ
            return warm
        was_exact = start is not None and warm is not None and start.candidate == candidate
        limits = self.working_set_limits(executor, problem, count)
        if was_exact or self.params.solver == "newton":
            limits = limits._replace(support=math.inf)
        exact, outgrown = fit_working_set(executor, bank, problem, warm, limits, self.seed)
        if not outgrown:
            return exact
        approximate = self.fit_landmarks(executor, problem, count, start)
        return exact if was_exact and exact.convergence.objective < approximate.convergence.objective else approximate

    def working_set_limits(self, executor: Executor, problem: MklProblem, landmarks: int) -> WorkingSetLimits:
        bytes_per_entry = FITS_AT_ONCE * 4 * (len(self.named.bank.families) + 1)
        rows = max(MIN_WORKING_ROWS, math.isqrt(self.memory // bytes_per_entry))
        # Folds should take the solver that the final fit will, so one with fewer rows is allowed less.
        share = math.sqrt(sum(class_counts(executor, problem.binary.parts, [0])[0]) / sum(executor.shard_rows))
        return WorkingSetLimits(rows, share * (rows if landmarks >= INTRICATE_LANDMARKS else SMALL_SUPPORT))

    def fit_landmarks(
        self, executor: Executor, problem: MklProblem, count: int, start: KernelFit | None
    ) -> LandmarkFit:
        last = start.solution if start is not None and isinstance(start.solution, LandmarkFit) else None
        draw = LandmarkDraw(self.training_parts, count, self.seed)
        task = self.named.bank, draw, problem, last, self.memory // FITS_AT_ONCE
        return (len(executor.shard_rows) == 1 and fit_in_memory(executor, *task)) or fit_sampled(executor, *task)

    def expansion(self, executor: Executor, fit: KernelFit) -> Expansion:
        if isinstance(fit.solution, LandmarkFit):
            return fit.solution.expansion
        return support_expansion(executor, self.named.bank, fit.solution)

    def scores(self, executor: Executor, fit: KernelFit, parts: tuple[int, ...]) -> Floats:
        if self.full_kernels and isinstance(fit.solution, SupportFit):
            return exact_scores(executor, self.named.bank, fit.solution, parts)
        return executor.map_reduce(score_parts, (self.expansion(executor, fit), parts), concatenate)

    def simplified(self, executor: Executor, fit: KernelFit) -> KernelFit:
        return fit

    def features_used(self, fit: KernelFit) -> None:
        return None

    def finish(self, executor: Executor, fit: KernelFit, encoder: Encoder) -> FinishedFit:
        expansion, solution, candidate = self.expansion(executor, fit), fit.solution, fit.candidate
        solver: SolverName = "sublbfgs" if self.params.solver == "sublbfgs" else "newton"
        if isinstance(solution, LandmarkFit):
            solver, candidate = "landmarks", candidate._replace(landmarks=solution.landmarks)
        elif not self.full_kernels:
            solver = "working_set"
        explanation = Explanation(
            params=params_used(self.params, self.named, candidate, solver),
            solver=solver_report(self.params, candidate, solution.convergence, solver),
            kernels=kernel_weights(executor, self.named, expansion, solution.theta, fit.problem.binary, encoder),
        )
        warnings = self.named.warnings + solver_warnings(self.params, solver)
        return FinishedFit(scorer_of(expansion), explanation, warnings)


def exact_solution(fit: KernelFit | None) -> SupportFit | None:
    return fit.solution if fit is not None and isinstance(fit.solution, SupportFit) else None


def score_parts(shard: Shard, task: tuple[Expansion, tuple[int, ...]]) -> Floats:
    expansion, parts = task
    rows, copies = np.unique(first_copies(shard)[shard.members(parts)], return_inverse=True)
    return expansion.scores(shard.features.take(rows))[copies]
