"""A threshold keeps to an alert budget only while new rows are like the old. This says when it has not."""

from measurefit.model.monitoring.tally import Tally
from measurefit.model.summary import ModelSummary
from measurefit.problems import Notice

FEWEST_ROWS = 200
"""A smaller request is seldom a whole list."""
LEAST_RATIO, LEAST_STANDARD_ERRORS = 1.5, 4.0


def budget_of(summary: ModelSummary) -> float | None:
    """The share of rows that the threshold was placed to flag, if it was placed for one."""
    if summary.operating_point is not None:
        return summary.operating_point.goal.alert_rate
    params = summary.measure_params
    return params.share if params.k is None else params.k / summary.table_rows


def budget_warnings(summary: ModelSummary, tally: Tally) -> list[Notice]:
    rows, count = tally.rows, tally.flagged
    if rows < FEWEST_ROWS or count is None or (budget := budget_of(summary)) is None:
        return []
    due = budget * rows
    # The threshold itself was placed on a limited number of rows.
    chance = rows * (budget * (1 - budget) * (1 / rows + 1 / (summary.validation.rows or summary.rows))) ** 0.5
    if due / LEAST_RATIO <= count <= due * LEAST_RATIO or abs(count - due) <= LEAST_STANDARD_ERRORS * chance:
        return []
    message = (
        f"The threshold was placed to flag {100 * budget:.3g}% of rows, and flags {100 * count / rows:.3g}% of these. "
        f"For a list of the planned length, predict with top_k={max(round(due), 1)}."
    )
    return [Notice(code="off_budget", message=message)]
