"""One set of columns for all classes of a one-vs-rest model, so that the whole model keeps to `max_columns`.

Labels choose the set, so each training set of the validation chooses its own.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from measurefit.arrays import Integers
from measurefit.learn.class_counts import class_counts
from measurefit.learn.executor import Executor
from measurefit.learn.shards import BinaryProblem
from measurefit.learn.smlm.pruning import ColumnSaliency, best_columns
from measurefit.training.smlm.candidates import Recipe
from measurefit.training.smlm.fitting import SmlmTrainer
from measurefit.training.validation.plan import Parts

PILOT_LAMBDA = 0.02
"""As a share of the λ at which a class's first term enters."""


class ColumnSelection(NamedTuple):
    trainer: SmlmTrainer
    recipe: Recipe
    positives: list[int]
    parts: Parts
    limit: int


def with_shared_columns(
    executor: Executor, trainer: SmlmTrainer, recipe: Recipe, positives: Sequence[int], training_sets: Sequence[Parts]
) -> SmlmTrainer:
    limit = trainer.params.max_columns
    if limit is None or len(positives) == 1 or limit >= len(np.setdiff1d(trainer.feature_inputs, [-1])):
        return trainer
    unlimited = replace(trainer, params=trainer.params.model_copy(update={"max_columns": None}))
    pilot = trainer.smoothed(recipe)._replace(pairs=False, solver="newton")
    selections = [ColumnSelection(unlimited, pilot, list(positives), parts, limit) for parts in training_sets]
    shared_columns = executor.run_fits(select_columns, selections)
    return replace(trainer, shared_columns=tuple(zip(training_sets, shared_columns, strict=True)))


def select_columns(executor: Executor, selection: ColumnSelection) -> Integers:
    """The columns that a pilot fit of each class needs most. Places left over go to those nearest to entering."""
    trainer, recipe, positives, parts, limit = selection
    models, priorities = [], np.zeros(trainer.feature_inputs.max() + 1)
    for positive, counts in zip(positives, class_counts(executor, parts, positives), strict=True):
        if not min(counts):
            continue
        problem = BinaryProblem(positive, parts)
        empty = trainer.empty_fit(executor, problem, recipe)
        candidate = empty.candidate._replace(lambda_=PILOT_LAMBDA * empty.candidate.lambda_)
        fit = trainer.fit(executor, problem, candidate, empty, final=False)
        objective = trainer.objective_of(fit, recipe, candidate.lambda_)
        columns = trainer.columns_of(objective.basis)
        assert fit.iterate is not None
        np.maximum.at(priorities, columns[1:, 0], np.abs(fit.iterate.evaluation.gradient[1:]))
        if fit.weights[1:].any():
            models.append(ColumnSaliency.of(executor, objective, fit.weights, columns))
    if models:
        priorities[best_columns(models, limit)] = np.inf
    return np.sort(np.argsort(-priorities.astype(np.float32), kind="stable")[:limit])
