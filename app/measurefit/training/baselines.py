"""What a user would have without us, trained and tested on the same folds as the model."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from measurefit.arrays import Floats
from measurefit.learn.class_counts import class_counts
from measurefit.learn.executor import Executor, concatenate
from measurefit.learn.logistic import logistic_regression
from measurefit.learn.measures.base import Measure
from measurefit.learn.shards import BinaryProblem, Features
from measurefit.learn.smlm.basis import Basis, Linear, linear_basis, shard_scores
from measurefit.metrics.held_out import HeldOut, LabelledScores
from measurefit.model.baselines import Baseline
from measurefit.training.refit import Checked, Settled, checked_by, decide
from measurefit.training.search import shard_positive
from measurefit.training.validation.plan import Design, OuterFold, Parts, Split, Tuning

TRIVIAL = "The best rule that reads no column: it gives every row the same label."
LOGISTIC = "Logistic regression on every column (L2, C = 1), with its threshold tuned for the same measure."
ROWS_A_WEIGHT = 2
"""With fewer rows of the rarer class, a model all but separates its own rows, and they say nothing of a threshold."""


class BaselineFold(NamedTuple):
    measure: Measure
    positive: int
    judged: list[tuple[Linear, Parts]]
    """The models and the rows whose scores set the threshold."""
    model: Linear
    test: Parts


def baselines_of(
    executor: Executor,
    sample: Features,
    measure: Measure,
    heads: list[int],
    design: Design,
    hold: Callable[[Checked], HeldOut],
) -> list[Baseline]:
    """None where nothing is held out, or time is up: a baseline that was cut short would flatter the model."""
    if not (checks := design.checks) or executor.monitor.out_of_time():
        return []
    basis = linear_basis(sample, centred=True)
    rarer = [min(counts) for counts in class_counts(executor, checks[-1].train, heads)]
    scarce = min(rarer) < ROWS_A_WEIGHT * len(basis)
    splits = {(head, check): threshold_splits(check, checks, scarce=scarce) for head in heads for check in checks}
    trained = [(head, check.train) for head, check in splits]
    trained += [(head, split.train) for (head, _), own in splits.items() for split in own]
    wanted = [BinaryProblem(*each) for each in dict.fromkeys(trained)]
    models = dict(zip(wanted, executor.run_fits(fit_logistic, [(rows, basis) for rows in wanted]), strict=True))
    trials = [
        BaselineFold(
            measure,
            head,
            [(models[BinaryProblem(head, s.train)], s.held) for s in own],
            models[BinaryProblem(head, c.train)],
            c.test,
        )
        for (head, c), own in splits.items()
    ]
    results = iter(executor.run_fits(try_both, trials))
    by_head = [[next(results) for _ in checks] for _ in heads]
    by_check = list(zip(*by_head, strict=True))
    trivial, logistic = (
        hold(checked_by([[pair[side] for pair in pairs] for pairs in by_check], measure)) for side in range(2)
    )
    if design.rotates and len(heads) == 1:
        # As the model is measured at the share that its own threshold flags, which all folds together chose.
        [pooled] = logistic.heads()
        cut = decide(pooled.scores.astype(float), pooled.positive, measure).cut
        logistic = logistic.flagging(float(np.mean(pooled.scores >= cut)))
    both = [Baseline("trivial", TRIVIAL, trivial), Baseline("logistic_regression", LOGISTIC, logistic)]
    return both[:1] if executor.monitor.out_of_time() else both


def threshold_splits(check: OuterFold, checks: tuple[OuterFold, ...], *, scarce: bool) -> Tuning:
    """Whose held scores set a check's threshold. The other checks come free, as their models are fitted anyway."""
    others = tuple(Split(other.train, other.test) for other in checks if set(other.test) <= set(check.train))
    return others or (check.tuning if scarce else (Split(check.train, check.train),))


def fit_logistic(executor: Executor, argument: tuple[BinaryProblem, Basis]) -> Linear:
    rows, basis = argument
    [counts] = class_counts(executor, rows.parts, [rows.positive])
    return logistic_regression(executor, rows, basis, *counts) if min(counts) else basis.linear(np.zeros(len(basis)))


def try_both(executor: Executor, trial: BaselineFold) -> tuple[Settled, Settled]:
    """The trivial rule and the regression."""
    held = [BinaryProblem(trial.positive, parts) for _, parts in trial.judged]
    positive = np.concatenate([executor.map_reduce(shard_positive, rows, concatenate) for rows in held])
    *judged, unseen = (
        executor.map_reduce(shard_scores, each, concatenate) for each in (*trial.judged, (trial.model, trial.test))
    )

    def settled(scores: Floats, test: Floats) -> Settled:
        decision = decide(scores, positive, trial.measure)
        return Settled(
            decision, None, [decision.tested(test)], LabelledScores(decision.tested(scores).logits, positive)
        )

    return settled(np.zeros(len(positive)), np.zeros(len(unseen))), settled(np.concatenate(judged), unseen)
