"""Whether the 95% intervals hold the served model's true figures, and whether its threshold keeps to a budget.

Each scenario draws many tables from a known distribution and trains the default job on each. The true figures are
those of the served model at its own threshold, on a large draw of new rows.
"""

import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from measurefit.evaluation.operating_points import at_operating_point
from measurefit.model.summary import Goal
from measurefit.problems import InputError
from tests.problems import Workshop

TRIALS, FRESH_ROWS, BUDGET = 100, 20_000, 0.05
ALGORITHMS = ("smlm", "lp_mkl")
MEASURES = {
    "f1": {},
    "fbeta": {"beta": 2},
    "auroc": {},
    "prbep": {},
    "accuracy": {},
    "balanced_accuracy": {},
    "cost": {"miss_cost": 10},
    "precision_at_k": {"share": BUDGET},
    "recall_at_k": {"share": BUDGET},
}

Draw = Callable[[np.random.Generator, int, bool], pd.DataFrame]
"""Gives so many rows: a table to train on, or new ones. It is called for the table first."""


def with_labels(random: np.random.Generator, frame: pd.DataFrame, logits: np.ndarray) -> pd.DataFrame:
    return frame.assign(chance=expit(logits), y=(random.logistic(logits) > 0).astype(int))


def labelled(random: np.random.Generator, x: np.ndarray, offset: float | np.ndarray) -> pd.DataFrame:
    """A line, a bend and a product, among columns of noise."""
    logits = offset + x[:, 0] + 0.8 * np.maximum(x[:, 1], 0) - 0.6 * x[:, 2] + 0.5 * x[:, 3] * x[:, 4]
    return with_labels(random, pd.DataFrame(x.round(3)).add_prefix("x"), logits)


def independent(offset: float, random: np.random.Generator, rows: int, new: bool, columns: int = 10) -> pd.DataFrame:
    return labelled(random, random.normal(size=(rows, columns)), offset)


def sharp_rules(random: np.random.Generator, rows: int, new: bool) -> pd.DataFrame:
    """Categories, counts and a long tail, with a signal of two rules."""
    plan, calls, charge = random.choice(list("abcde"), rows), random.poisson(2, rows), random.lognormal(3, 1, rows)
    logits = -3.5 + 3 * ((plan == "a") & (calls >= 3)) + 2 * (charge > 80) + 0.4 * np.log(charge / 20)
    town = np.char.add("t", random.integers(0, 30, rows).astype(str))
    frame = pd.DataFrame({"plan": plan, "calls": calls, "charge": charge.round(2), "town": town})
    return with_labels(random, frame, logits)


def grouped(random: np.random.Generator, rows: int, new: bool) -> pd.DataFrame:
    """Ten rows for each person, who shares half of each column's variance among them, and has a risk of their own."""
    person = np.arange(rows) // (1 if new else 10)
    x = (random.normal(size=(person[-1] + 1, 10))[person] + random.normal(size=(rows, 10))) / 2**0.5
    return labelled(random, x, -3.2 + random.normal(size=person[-1] + 1)[person]).assign(person=person)


def log(wander: float, random: np.random.Generator, rows: int, new: bool) -> pd.DataFrame:
    """In time order, with a base rate and a first weight of its own in each of 25 periods. New rows are the next."""
    period = np.zeros(rows, int) if new else np.arange(rows) * 25 // rows
    x, (shift, weight) = random.normal(size=(rows, 10)), random.normal(0, wander, (2, 25))[:, period]
    times = pd.Timestamp("2025-01-01" if new else "2024-01-01") + pd.to_timedelta(np.arange(rows) * 17, "min")
    return labelled(random, x, -3 + shift + weight * x[:, 0]).assign(time=times)


def three_classes(random: np.random.Generator, rows: int, new: bool) -> pd.DataFrame:
    x = random.normal(size=(rows, 10))
    logits = np.column_stack([np.zeros(rows), -1.5 + x[:, 0] - 0.6 * x[:, 2], -3.5 + 1.2 * np.maximum(x[:, 1], 0)])
    chances = pd.DataFrame(softmax(logits, axis=1)).add_prefix("chance of ")
    frame = pd.DataFrame(x.round(3)).add_prefix("x").join(chances)
    return frame.assign(y=(logits + random.gumbel(size=logits.shape)).argmax(axis=1))


def no_signal(random: np.random.Generator, rows: int, new: bool) -> pd.DataFrame:
    rows = rows // 4 if new else rows
    return with_labels(random, pd.DataFrame(random.normal(size=(rows, 400)).round(3)).add_prefix("x"), np.zeros(rows))


@dataclass(frozen=True)
class Scenario:
    name: str
    draw: Draw
    rows: int
    measure: str = "f1"
    validation: dict = field(default_factory=dict)


SCENARIOS = [
    *(Scenario("7% positive", partial(independent, -3.6), 2_500, measure) for measure in MEASURES),
    Scenario("30% positive", partial(independent, -1.5), 300),
    Scenario("14% positive", partial(independent, -2.7), 800),
    Scenario("2% positive", partial(independent, -5.2), 4_000),
    Scenario("2% positive", partial(independent, -5.2), 12_000),
    Scenario("100 columns", partial(independent, -2.0, columns=100), 800),
    Scenario("sharp rules", sharp_rules, 3_000),
    Scenario("3 classes", three_classes, 2_500),
    Scenario("holdout", partial(independent, -3.0), 3_000, validation={"fraction": 0.3}),
    Scenario("grouped", grouped, 3_000, validation={"group_column": "person"}),
    Scenario("time order, steady", partial(log, 0.0), 5_000),
    Scenario("time order, wandering", partial(log, 0.3), 5_000),
    Scenario("random labels, 400 columns", no_signal, 150),
]


def true_figures(chances: np.ndarray, scores: np.ndarray, flagged: np.ndarray) -> dict[str, float]:
    """Each new row counts as positive and as negative by its true chances, which leaves no noise from its label."""
    positives, rows = chances.sum(), len(chances)
    hits, false_alarms = chances[flagged].sum(), (1 - chances)[flagged].sum()
    misses, beta = positives - hits, MEASURES["fbeta"]["beta"]
    # Rows that tie share their places.
    best_first = pd.Series(chances).groupby(scores).transform("mean").to_numpy()[np.argsort(-scores)]
    top = best_first[: round(BUDGET * rows)]
    return {
        "f1": 2 * hits / (2 * hits + misses + false_alarms),
        "auroc": roc_auc_score(np.repeat([1, 0], rows), np.tile(scores, 2), sample_weight=[*chances, *(1 - chances)]),
        "prbep": best_first[: round(positives)].mean(),
        "accuracy": 1 - (misses + false_alarms) / rows,
        "precision": hits / max(flagged.sum(), 1),
        "recall": hits / positives,
        "fbeta": (1 + beta**2) * hits / ((1 + beta**2) * hits + beta**2 * misses + false_alarms),
        "balanced_accuracy": (hits / positives + 1 - false_alarms / (rows - positives)) / 2,
        "cost": (MEASURES["cost"]["miss_cost"] * misses + false_alarms) / rows,
        "precision_at_k": top.mean(),
        "recall_at_k": top.sum() / positives,
    }


def trial(scenario: Scenario, algorithm: str, seed: int) -> list[dict]:
    """A record for each interval, and one for the share of new rows that a budget's threshold flags."""
    random = np.random.default_rng([seed, scenario.rows])
    table, fresh = scenario.draw(random, scenario.rows, False), scenario.draw(random, FRESH_ROWS, True)
    job = {"measure": scenario.measure, "measure_params": MEASURES[scenario.measure], "validation": scenario.validation}
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        model = Workshop(Path(folder)).train(table.filter(regex="^(?!chance)"), "y", algorithm=algorithm, **job)
        answer = model.predict(fresh)
    chances = fresh.filter(like="chance").to_numpy().T
    codes = [1] if len(chances) == 1 else range(len(chances))
    by_class = map(true_figures, chances, answer.scores, (answer.codes == code for code in codes))
    truth = pd.DataFrame(by_class).mean()
    if len(chances) > 1:
        truth["accuracy"] = chances[answer.codes, np.arange(len(fresh))].mean()
    records = [{"metric": name, "truth": truth[name], **dict(each)} for name, each in model.summary.metrics.items()]
    try:
        budgeted = model if "share" in job["measure_params"] else at_operating_point(model, Goal(alert_rate=BUDGET))
    except InputError:  # several classes, or a model that reads no column
        return records
    return [*records, {"metric": "budget", "truth": np.mean(answer.probabilities[0] >= budgeted.summary.threshold)}]


def trials(scenario: Scenario, algorithm: str, count: int) -> pd.DataFrame:
    with ProcessPoolExecutor() as pool:
        results = pool.map(partial(trial, scenario, algorithm), range(count))
        return pd.DataFrame([record for records in results for record in records])


def coverage(count: int = TRIALS) -> Iterator[dict]:
    for scenario in SCENARIOS:
        for algorithm in ALGORITHMS:
            found = trials(scenario, algorithm, count)
            held = 100 * found.truth.between(found.low, found.high).groupby(found.metric, sort=False).mean()
            held, flagged = held.drop("budget", errors="ignore"), found.truth[found.metric == "budget"]
            yield (
                {"table": scenario.name, "rows": scenario.rows, "measure": scenario.measure, "algorithm": algorithm}
                | {name if place < 6 else "other": round(share) for place, (name, share) in enumerate(held.items())}
                | {"flagged for 5%": f"{flagged.mean():.2%}" if len(flagged) else ""}
            )
