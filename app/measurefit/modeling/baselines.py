"""What a user would have without us, trained and tested on the same folds as the model."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from measurefit.learn.class_counts import class_counts
from measurefit.learn.executor import Executor, concatenate
from measurefit.learn.logistic import logistic_regression
from measurefit.learn.measures import Measure
from measurefit.learn.shards import Features, Rows
from measurefit.learn.smlm.basis import Basis, build_basis, shard_scores
from measurefit.modeling.comparison import Baseline
from measurefit.modeling.heads import Tested, decide
from measurefit.modeling.search import shard_positive
from measurefit.modeling.validation.held_out import HeldOut
from measurefit.modeling.validation.plan import Check

TRIVIAL = "The best rule that reads no column: it gives every row the same label."
LOGISTIC = "Logistic regression on every column (L2, C = 1), with its threshold tuned for the same measure."


class Trial(NamedTuple):
    basis: Basis
    measure: Measure
    positive: int
    check: Check


def baselines_of(
    executor: Executor,
    sample: Features,
    measure: Measure,
    heads: list[int],
    checks: tuple[Check, ...],
    hold: Callable[[list[list[Tested]]], HeldOut],
) -> list[Baseline]:
    """None where nothing is held out, or time is up: a baseline that was cut short would flatter the model."""
    if not checks or executor.monitor.out_of_time():
        return []
    basis = build_basis(sample, "linear", centred=True)
    results = iter(
        executor.run_fits(try_both, [Trial(basis, measure, head, check) for head in heads for check in checks])
    )
    by_head = [[next(results) for _ in checks] for _ in heads]
    trivial, logistic = (hold([[pair[side] for pair in folds] for folds in by_head]) for side in range(2))
    both = [Baseline("trivial", TRIVIAL, trivial), Baseline("logistic_regression", LOGISTIC, logistic)]
    return both[:1] if executor.monitor.out_of_time() else both


def try_both(executor: Executor, trial: Trial) -> tuple[Tested, Tested]:
    rows = Rows(trial.positive, trial.check.train)
    positive = executor.map_reduce(shard_positive, rows, concatenate)
    [counts] = class_counts(executor, rows.parts, [rows.positive])
    model = trial.basis.linear(np.zeros(len(trial.basis)))
    if min(counts):
        model = logistic_regression(executor, rows, trial.basis, *counts)
    seen, unseen = (executor.map_reduce(shard_scores, (model, parts), concatenate) for parts in trial.check[1:])
    constant = decide(np.zeros(len(seen)), positive, trial.measure).tested(np.zeros(len(unseen)))
    return constant, decide(seen, positive, trial.measure).tested(unseen)
