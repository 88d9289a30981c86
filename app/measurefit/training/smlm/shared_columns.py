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
from measurefit.learn.smlm.pruning import Reliance, best_columns
from measurefit.training.smlm.candidates import Recipe
from measurefit.training.smlm.fitting import Trainer
from measurefit.training.validation.plan import Parts

PILOT_PRICE = 0.02
"""As a share of the price at which a class's first term enters."""


class ColumnSelection(NamedTuple):
    trainer: Trainer
    recipe: Recipe
    positives: list[int]
    parts: Parts
    most: int


def with_panels(
    executor: Executor, trainer: Trainer, recipe: Recipe, positives: Sequence[int], training_sets: Sequence[Parts]
) -> Trainer:
    most = trainer.params.max_columns
    if most is None or len(positives) == 1 or most >= len(np.setdiff1d(trainer.feature_inputs, [-1])):
        return trainer
    free = replace(trainer, params=trainer.params.model_copy(update={"max_columns": None}))
    pilot = trainer.smooth(recipe)._replace(pairs=False, solver="newton")
    panels = executor.run_fits(
        panel_of, [ColumnSelection(free, pilot, list(positives), parts, most) for parts in training_sets]
    )
    return replace(trainer, panels=tuple(zip(training_sets, panels, strict=True)))


def panel_of(executor: Executor, choice: ColumnSelection) -> Integers:
    """The columns that a pilot fit of each class needs most. Places left over go to those nearest to entering."""
    trainer, recipe, positives, parts, most = choice
    models, urgency = [], np.zeros(trainer.feature_inputs.max() + 1)
    for positive, counts in zip(positives, class_counts(executor, parts, positives), strict=True):
        if not min(counts):
            continue
        rows = BinaryProblem(positive, parts)
        empty = trainer.empty(executor, rows, recipe)
        candidate = empty.candidate._replace(price=PILOT_PRICE * empty.candidate.price)
        fit = trainer.fit(executor, rows, candidate, empty, final=False)
        objective = trainer.objective_of(fit, recipe, candidate.price)
        columns = trainer.columns_of(objective.basis)
        assert fit.position is not None
        np.maximum.at(urgency, columns[1:, 0], np.abs(fit.position.survey.slopes.gradient[1:]))
        if fit.weights[1:].any():
            models.append(Reliance.of(executor, objective, fit.weights, columns))
    if models:
        urgency[best_columns(models, most)] = np.inf
    return np.sort(np.argsort(-urgency.astype(np.float32), kind="stable")[:most])
