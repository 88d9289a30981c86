"""Exact SMLM against SVM-perf's cutting planes and against HiGHS. `python -m benchmarks.exact` prints the table."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import highspy
import numpy as np
import pandas as pd
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.rivals import CORES, column_encoder
from benchmarks.service import timed
from benchmarks.svm_perf import Encoded, l1_cutting_plane, quiet_highs
from benchmarks.tables import load
from measurefit import SMLMClassifier
from measurefit.arrays import SparseRows
from measurefit.learn.executor import Executor
from measurefit.learn.measures import MEASURES
from measurefit.learn.shards import BinaryProblem, Features, Shard
from measurefit.learn.smlm.basis import linear_basis
from measurefit.learn.smlm.losses.of_measure import loss_of
from measurefit.learn.smlm.objective import Objective, Solution
from measurefit.learn.smlm.solvers.continuation import continuation
from measurefit.learn.smlm.solvers.cutting_plane import cutting_plane
from measurefit.learn.threads import ThreadExecutor
from measurefit.training.sharding import shards_by_size

TABLES = (("german_credit", 1000), ("adult", 40_000), ("kdd99_10pct", 494_021))
NAMES = ("f1", "prbep", "auroc")
PRICE, TOL, CAP_SECONDS, MOST_PAIRS = 0.003, 1e-3, 30, 10**6


def encoded(name: str, most_rows: int) -> tuple[np.ndarray, np.ndarray]:
    table = load(name, most_rows)
    return column_encoder().fit_transform(table.X), table.y


def shards_of(rows: Encoded) -> list[Shard]:
    """As many as a job would have, with the classes mixed again."""
    labels, shards = rows.labels(), []
    order = np.random.default_rng(0).permutation(len(labels))
    for part in np.array_split(order, shards_by_size(len(labels), len(labels) * rows.numbers.shape[1])):
        block = rows.levels[part].astype(np.float32)
        levels = SparseRows(block.indptr.astype(np.int64), block.indices.astype(np.int32), block.data, block.shape[1])
        features = Features(np.ascontiguousarray(rows.numbers[part].T), levels)
        shards.append(Shard(features, labels[part], np.zeros(len(part), np.int8), sum(map(len, shards))))
    return shards


def linear_objective(rows: Encoded, sample: Features, measure: str, smoothing: float = 0.0) -> Objective:
    basis = linear_basis(sample, centred=True)
    loss = loss_of(MEASURES[measure](), rows.positives, len(rows.numbers) - rows.positives, smoothing)
    lambdas = np.append(0.0 if loss.has_intercept else np.inf, np.full(len(basis) - 1, PRICE))
    return Objective(loss, BinaryProblem(1, (0,)), basis, lambdas)


def empty_model(objective: Objective) -> np.ndarray:
    weights = np.zeros(len(objective.basis))
    weights[0] = objective.loss.best_constant() if objective.loss.has_intercept else 0
    return weights


def our_solver(executor: Executor, objective: Objective, measure: str) -> Solution:
    with threadpool_limits(1, "blas"):
        return (cutting_plane if measure == "f1" else continuation)(executor, objective, empty_model(objective), TOL)


def highs(rows: Encoded, measure: str) -> float | None:
    """The optimum, or None at the cap. It solves the dual programme, which has a constraint for each feature.

    A variable is the slope of a row's hinge. For AUROC it is the sum of the slopes of the row's pairs.
    """
    signs, P, N = 2.0 * rows.labels() - 1, rows.positives, len(rows.numbers) - rows.positives
    matrix = sparse.hstack([sparse.csr_array(rows.numbers), rows.levels, np.ones((P + N, 1))], format="csr")
    matrix, scale = matrix.multiply(signs[:, None]).T, 2 * P if measure == "prbep" else P * N
    limits, gains, caps = np.append(np.full(rows.width, PRICE * scale), 0), np.ones(P + N), np.ones(P + N)
    if measure == "auroc":
        pairs = sparse.vstack([sparse.kron(sparse.eye(P), np.ones((1, N))), sparse.hstack([sparse.eye(N)] * P)])
        matrix, limits = sparse.bmat([[matrix, None], [-sparse.eye(P + N), pairs]]), np.append(limits, 0 * gains)
        gains, caps = np.append(0 * gains, np.ones(P * N)), np.append(max(P, N) * caps, np.ones(P * N))
    matrix, programme = sparse.csc_array(matrix), quiet_highs(time_limit=float(CAP_SECONDS))
    programme.addRows(len(limits), -limits, limits, 0, [0], [], [])
    programme.addCols(len(gains), -gains, 0 * caps, caps, matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data)
    programme.run()
    solved = programme.getModelStatus() == highspy.HighsModelStatus.kOptimal
    return -programme.getObjectiveValue() / scale if solved else None


def race(X: np.ndarray, y: np.ndarray, rows: Encoded, executor: ThreadExecutor, measure: str) -> dict:
    P, N = rows.positives, len(y) - rows.positives
    objective = linear_objective(rows, executor.shards[0].features, measure)
    seconds, solution = timed(partial(our_solver, executor, objective, measure), 5)
    rivals = {"cutting plane": timed(partial(l1_cutting_plane, rows, measure, PRICE, TOL, CAP_SECONDS), 5)}
    if measure == "prbep" or (measure == "auroc" and P * N <= MOST_PAIRS):
        rivals["HiGHS"] = timed(partial(highs, rows, measure), 5)
    C = 1 / (2 * PRICE * MEASURES[measure]().scale(P, N))
    model = SMLMClassifier(measure, positive_label=1, C=C, basis="linear", smoothing=0, scale=False, n_jobs=CORES)
    fit_seconds, _ = timed(partial(model.fit, X, y), 3)

    finished = [found for _, found in rivals.values() if found is not None]
    objectives = [solution.objective, model.summary_.solver.objective / C, *finished]
    if (spread := 1 - min(objectives) / max(objectives)) > 1.1 * TOL or solution.gap > TOL:
        raise RuntimeError(f"{measure} on {len(y)} rows: objectives {objectives}, and our gap is {solution.gap}.")
    times = {name: f"over {CAP_SECONDS}" if found is None else round(s, 3) for name, (s, found) in rivals.items()}
    speed_up = round(min(s for s, _ in rivals.values()) / seconds, 1)
    return (
        {"measure": measure, "terms": int(np.count_nonzero(solution.weights[1:])), "ours, s": round(seconds, 3)}
        | {"cutting plane, s": times["cutting plane"], "HiGHS, s": times.get("HiGHS", "no LP")}
        | {"speed-up": speed_up if finished else f"over {speed_up}", "objective": round(solution.objective, 4)}
        | {"objectives differ by": round(spread, 5), "whole fit, s": round(fit_seconds, 2)}
    )


def exact_solvers(tables: Sequence[tuple[str, int]] = TABLES) -> list[dict]:
    """Each solver minimises the unsmoothed loss plus 0.003·‖w‖₁ (in margin units) on the same encoded matrix: ours
    and SVM-perf's one-slack method to a gap of 1e-3, and HiGHS's simplex, which cannot stop on a gap, to the optimum
    of the dual LP where that has at most a million hinges. A rival is cut at 30 s, the speed-up is over the faster
    one, and the run fails if the objectives disagree. The whole fit is `SMLMClassifier.fit`, which also encodes the
    matrix and fits folds for a threshold."""
    results = []
    for measure in NAMES:  # so that no time includes loading compiled code
        SMLMClassifier(measure, C=0.1, basis="linear", smoothing=0).fit(*encoded("german_credit", 100))
    with ThreadPoolExecutor(CORES) as pool:
        for name, size in tables:
            X, y = encoded(name, size)
            rows = Encoded.of(X, y)
            executor, shape = ThreadExecutor(shards_of(rows), pool=pool), {"table": name, "rows": len(y)}
            results += [shape | race(X, y, rows, executor, measure) for measure in NAMES]
    return results


if __name__ == "__main__":
    print(pd.DataFrame(exact_solvers()).to_string(index=False))
