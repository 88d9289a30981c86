"""Lp-MKL as a `Method`: it picks the path that the memory allows, and fits candidates along it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from measurefit.arrays import Floats
from measurefit.encoding.layout import FeatureLayout
from measurefit.learn.class_counts import class_counts
from measurefit.learn.executor import Executor, concatenate
from measurefit.learn.mkl.basis import Expansion
from measurefit.learn.mkl.building import Unfinished
from measurefit.learn.mkl.distinct import originals
from measurefit.learn.mkl.exact import SupportFit, exact_scores, fit_newton, fit_sublbfgs
from measurefit.learn.mkl.landmarks_in_memory import LandmarkFit, fit_in_memory
from measurefit.learn.mkl.landmarks_sampled import fit_sampled
from measurefit.learn.mkl.nystrom import HURRIED_LANDMARKS, Draw
from measurefit.learn.mkl.problem import MklProblem, SolverSettings
from measurefit.learn.mkl.working_set import Room, fit_support, support_expansion
from measurefit.learn.ranking import Ranking
from measurefit.learn.shards import BinaryProblem, Shard
from measurefit.model.summary import Explanation
from measurefit.specification.lp_mkl_params import LpMklParams
from measurefit.training.learner import CandidateResult, FinishedFit, Judgement, TrainingSetup
from measurefit.training.lp_mkl.bank import NamedBank, bank_of, most_matrices
from measurefit.training.lp_mkl.explanation import Path, kernel_weights, params_used, path_warnings, solver_report
from measurefit.training.lp_mkl.param_checks import class_weights
from measurefit.training.lp_mkl.search import History, KernelCandidate, KernelSearch, ranking_quality
from measurefit.training.lp_mkl.to_scorer import scorer_of

WHOLE_SEARCH_TOL, LARGE_SEARCH_TOL = 0.05, 0.02
"""The gaps at which fits stop while tuning. Newton mostly lands far inside its own."""
FITS_AT_ONCE, FEWEST_SHARD_ROWS = 2, 128
FEWEST_WORKING_ROWS, SMALL_SUPPORT, INTRICATE_LANDMARKS = 64, 2500, 1024

Solved: TypeAlias = SupportFit | LandmarkFit


def shard_count(params: LpMklParams, setting: TrainingSetup, requested: int | None, by_size: int) -> int:
    """Whole kernels need every row in one place, and a tiny shard costs a round more than its rows do."""
    if kernels_fit(params, setting):
        return 1
    return min(requested, max(1, setting.rows // FEWEST_SHARD_ROWS)) if requested else by_size


def kernels_fit(params: LpMklParams, setting: TrainingSetup) -> bool:
    scratch = FITS_AT_ONCE * (3 if params.solver == "sublbfgs" else 1)
    needed = 4 * setting.rows**2 * (most_matrices(params, setting.layout) + scratch)
    return not params.asks_for_landmarks and needed <= setting.limits.max_kernel_bytes


def prepare(
    params: LpMklParams, setting: TrainingSetup, executor: Executor, positives: Sequence[int]
) -> "KernelLearner":
    named = bank_of(params, setting.layout, setting.sample)
    whole = kernels_fit(params, setting) and len(executor.shard_rows) == 1
    search = KernelSearch(params, len(named.specs), whole, setting.rows, setting.measure.name)
    memory = setting.limits.max_kernel_bytes
    weights = class_weights(params, setting.labels)
    return KernelLearner(params, named, search, whole, memory, setting.training_parts, setting.seed, weights)


@dataclass(frozen=True)
class KernelFit:
    candidate: KernelCandidate
    problem: MklProblem
    solution: Solved
    hurried: bool = False
    sharp: "KernelFit | None" = None
    """With a rounded hinge, the last fit without one. The search goes on from there if rounding does not help."""


@dataclass(frozen=True)
class KernelLearner:
    params: LpMklParams
    named: NamedBank
    search: KernelSearch
    whole: bool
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
        rows: BinaryProblem,
        candidate: KernelCandidate,
        start: KernelFit | None,
        *,
        final: bool,
    ) -> KernelFit:
        positive, negative = map(float, self.row_weights(executor, rows, candidate) * candidate.C / candidate.lambda_)
        loose = WHOLE_SEARCH_TOL if self.whole and not candidate.smoothing else LARGE_SEARCH_TOL
        tol = self.params.tol if final else max(self.params.tol, loose)
        goal = SolverSettings(
            candidate.p, float(self.params.fit_intercept), tol, executor.monitor.deadline, candidate.smoothing
        )
        problem = MklProblem(rows, positive, negative, goal)
        if not executor.monitor.out_of_time() or (start is not None and not start.hurried):
            try:
                if final and start is not None and not start.hurried:
                    return self.fit_final(executor, problem, candidate, start)
                return self.fit_in_time(executor, problem, candidate, start)
            except Unfinished:
                if start is not None:  # its bound is of another problem
                    progress = start.solution.progress._replace(bound=0.0)
                    return replace(start, solution=replace(start.solution, progress=progress))
        solution = self.fit_landmarks(executor, problem, min(HURRIED_LANDMARKS, candidate.landmarks), None)
        return KernelFit(candidate, problem, solution, hurried=True)

    def row_weights(self, executor: Executor, rows: BinaryProblem, candidate: KernelCandidate) -> Floats:
        """Of a positive row and of a negative one. Against several classes, the second is their rows' mean."""
        labels = range(len(self.class_weights))
        sizes = np.array([size for size, _ in class_counts(executor, rows.parts, labels)])
        others = np.arange(len(sizes)) != rows.positive
        if candidate.class_weight == "balanced":
            return np.asarray(sizes.sum() / (2 * np.array([sizes[rows.positive], sizes[others].sum()])))
        return np.array([self.class_weights[rows.positive], np.average(self.class_weights, weights=sizes * others)])

    def fit_final(
        self, executor: Executor, problem: MklProblem, candidate: KernelCandidate, start: KernelFit
    ) -> KernelFit:
        """Begun afresh, so that the scores depend on the parameters and not on the search that found them.

        A working set would be too dear to find again. A fit that the time limit cuts short may do better from `start`.
        """
        solution, late, fits = start.solution, executor.monitor.out_of_time(), []
        if isinstance(solution, LandmarkFit) and not late:
            afresh = self.fit_landmarks(executor, problem, solution.landmarks, None)
            fits.append(KernelFit(candidate, problem, afresh))
        elif self.whole and not late:
            fits.append(self.fit_in_time(executor, problem, candidate, None))
        if not fits or executor.monitor.out_of_time():
            fits.append(self.fit_in_time(executor, problem, candidate, start))
        return min(fits, key=lambda fit: fit.solution.progress.objective)

    def fit_in_time(
        self, executor: Executor, problem: MklProblem, candidate: KernelCandidate, start: KernelFit | None
    ) -> KernelFit:
        sharp = start.sharp if start is not None and start.candidate.smoothing else start
        solution: Solved
        if candidate.smoothing or self.params.landmarks is not None:
            solution = self.fit_landmarks(executor, problem, candidate.landmarks, start)
        elif self.whole:
            solve = fit_sublbfgs if self.params.solver == "sublbfgs" else fit_newton
            solution = solve(executor, self.named.bank, problem, exact_solution(sharp))
        else:
            solution = self.fit_large(executor, problem, candidate, sharp)
        return KernelFit(candidate, problem, solution, sharp=sharp if candidate.smoothing else None)

    def fit_large(
        self, executor: Executor, problem: MklProblem, candidate: KernelCandidate, start: KernelFit | None
    ) -> Solved:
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
        rows = max(FEWEST_WORKING_ROWS, math.isqrt(self.memory // (FITS_AT_ONCE * 4 * (len(bank.families) + 1))))
        # Folds should take the path that the final fit will, so one with fewer rows is allowed less.
        share = math.sqrt(sum(class_counts(executor, problem.rows.parts, [0])[0]) / sum(executor.shard_rows))
        proven = start is not None and warm is not None and start.candidate == candidate
        support = share * (rows if count >= INTRICATE_LANDMARKS else SMALL_SUPPORT)
        room = Room(rows, math.inf if proven or self.params.solver == "newton" else support)
        exact, crowded = fit_support(executor, bank, problem, warm, room, self.seed)
        if not crowded:
            return exact
        approximate = self.fit_landmarks(executor, problem, count, start)
        return exact if proven and exact.progress.objective < approximate.progress.objective else approximate

    def fit_landmarks(
        self, executor: Executor, problem: MklProblem, count: int, start: KernelFit | None
    ) -> LandmarkFit:
        last = start.solution if start is not None and isinstance(start.solution, LandmarkFit) else None
        task = self.named.bank, Draw(self.training_parts, count, self.seed), problem, last, self.memory // FITS_AT_ONCE
        return (len(executor.shard_rows) == 1 and fit_in_memory(executor, *task)) or fit_sampled(executor, *task)

    def expansion(self, executor: Executor, fit: KernelFit) -> Expansion:
        if isinstance(fit.solution, LandmarkFit):
            return fit.solution.expansion
        return support_expansion(executor, self.named.bank, fit.solution)

    def scores(self, executor: Executor, fit: KernelFit, parts: tuple[int, ...]) -> Floats:
        if self.whole and isinstance(fit.solution, SupportFit):
            return exact_scores(executor, self.named.bank, fit.solution, parts)
        return executor.map_reduce(score_parts, (self.expansion(executor, fit), parts), concatenate)

    def simplified(self, executor: Executor, fit: KernelFit) -> KernelFit:
        return fit

    def features_used(self, fit: KernelFit) -> None:
        return None

    def finish(self, executor: Executor, fit: KernelFit, layout: FeatureLayout) -> FinishedFit:
        expansion, solution = self.expansion(executor, fit), fit.solution
        path: Path = "kernels" if self.whole else "support"
        candidate = fit.candidate
        if isinstance(solution, LandmarkFit):
            path, candidate = "landmarks", candidate._replace(landmarks=solution.landmarks)
        explanation = Explanation(
            params=params_used(self.params, self.named, candidate, path),
            solver=solver_report(self.params, candidate, solution.progress, path),
            kernels=kernel_weights(executor, self.named, expansion, solution.theta, fit.problem.rows, layout),
        )
        return FinishedFit(scorer_of(expansion), explanation, self.named.warnings + path_warnings(self.params, path))


def exact_solution(fit: KernelFit | None) -> SupportFit | None:
    return fit.solution if fit is not None and isinstance(fit.solution, SupportFit) else None


def score_parts(shard: Shard, task: tuple[Expansion, tuple[int, ...]]) -> Floats:
    expansion, parts = task
    rows, copies = np.unique(originals(shard)[shard.members(parts)], return_inverse=True)
    return expansion.scores(shard.features.take(rows))[copies]
