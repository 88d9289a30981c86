"""Whether a model's probabilities still add up to the share of rows that are in their class."""

from statistics import NormalDist

import numpy as np

from measurefit.arrays import Flags, Floats, Integers
from measurefit.metrics.estimate import Estimate
from measurefit.metrics.metric import Z, variance, wilson
from measurefit.problems import Notice, Record

FALSE_ALARM_CHANCE = 0.001
"""For all classes together."""
LEAST_ODDS_RATIO = 1.25


class CalibrationMetrics(Record):
    mean_probability: Estimate
    observed_rate: Estimate
    """The share of the same rows that are in the class. The two agree where the model is calibrated."""


def calibration_metrics(probabilities: Floats, is_positive: Flags, units: Integers | None) -> CalibrationMetrics:
    mean, reach = float(probabilities.mean()), Z * _variance_of_mean(probabilities, units) ** 0.5
    return CalibrationMetrics(
        mean_probability=Estimate(value=mean, low=max(mean - reach, 0.0), high=min(mean + reach, 1.0)),
        observed_rate=share_of(is_positive, units),
    )


def share_of(flags: Flags, units: Integers | None) -> Estimate:
    share, independent = float(flags.mean()), len(flags) if units is None else len(np.unique(units))
    low, high = wilson(share, _variance_of_mean(flags.astype(float), units), independent)
    return Estimate(value=share, low=low, high=high)


def calibration_warnings(
    names: list[str], probabilities: Floats, is_positive: Flags, units: Integers | None, training_rows: int
) -> list[Notice]:
    """One warning, which names the classes that are off. The arrays are classes × rows."""
    least_errors, findings = -NormalDist().inv_cdf(FALSE_ALARM_CHANCE / 2 / len(names)), []
    for name, chances, flags in zip(names, probabilities, is_positive, strict=True):
        chances = chances.astype(float)
        mean, rate, noise = chances.mean(), flags.mean(), np.mean(chances * (1 - chances))
        # A rare class may have no row here, and so show no scatter. The calibration had only so many rows itself.
        chance = max(_variance_of_mean(chances - flags, units), noise / len(flags)) + noise / training_rows
        low, high = sorted([mean * (1 - rate), rate * (1 - mean)])
        if abs(mean - rate) > least_errors * chance**0.5 and high >= LEAST_ODDS_RATIO * low:
            findings.append(f"{name} has a mean probability of {100 * mean:.3g}%, and is {100 * rate:.3g}% of the rows")
    message = (
        f"The probabilities are not calibrated on these rows: {'; '.join(findings[:5])}. Train again on rows like them."
    )
    return [Notice(code="miscalibrated", message=message)] if findings else []


def _variance_of_mean(values: Floats, units: Integers | None) -> float:
    return variance((values - values.mean()) / len(values), units)
