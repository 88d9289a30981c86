"""What tuning needs from an algorithm. Encoding, validation, calibration and the model file are shared."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self, TypeVar

from measurefit.arrays import Floats, Integers
from measurefit.learn.executor import Executor
from measurefit.learn.measures import Measure
from measurefit.learn.ranking import Ranking
from measurefit.learn.shards import Features, Rows
from measurefit.limits import Limits
from measurefit.modeling.request import Label
from measurefit.modeling.summary import Explanation
from measurefit.problems import Notice

Candidate = TypeVar("Candidate")
Fit = TypeVar("Fit")


@dataclass(frozen=True)
class Feature:
    """One encoded feature, whose value is (raw − origin) / span."""

    column: str
    name: str
    """Such as `tenure`, `plan = basic` or `note has "refund"`."""
    origin: float = 0.0
    span: float = 1.0
    fill: float | None = None

    def raw(self, value: float) -> float:
        """The shortest decimal that a shard, which holds float32, could not tell from this value."""
        exact, slack = float(value * self.span + self.origin), abs(value) * self.span * 2.0**-23
        if not math.isfinite(exact):
            return exact
        roundings = (float(f"{exact:.{digits}g}") if digits else 0.0 for digits in range(16))
        return next((short for short in roundings if abs(short - exact) <= slack), exact)


class Layout(Protocol):
    """Which columns the encoded features come from. Features are numbered dense first, then sparse."""

    @property
    def dense_width(self) -> int: ...

    @property
    def sparse_width(self) -> int: ...

    @property
    def column_names(self) -> list[str]:
        """The columns that have features."""

    def feature(self, index: int) -> Feature: ...

    def feature_columns(self) -> Integers:
        """For each feature, the place of its column in `column_names`."""

    def feature_inputs(self) -> Integers:
        """Features × 2: a number for each input that the feature reads, or -1. An input is what `max_columns` counts:
        a column, or one entry of a vector. The days between two dates have two."""

    def features_of(self, column: str) -> Integers:
        """A column's features. Empty for a column that was left out; `InputError` for a name not in the table."""


@dataclass(frozen=True)
class Setting:
    """What an algorithm knows about a job before any row is read into shards."""

    layout: Layout
    rows: int
    """Of all parts, held-out ones included."""
    training_parts: tuple[int, ...]
    """The parts that the final model is trained on."""
    sample: Features
    """The rows of those parts, or as many as a bounded random sample holds, in random order."""
    measure: Measure
    limits: Limits
    seed: int
    training_sets: tuple[tuple[int, ...], ...]
    """Every set of parts that some fit will train on."""
    in_time: bool
    """Whether held-out rows are later than the rows that train."""
    labels: list[Label]
    """By the codes that shards hold."""


class Scorer(Protocol):
    """A trained two-class model over encoded features. It imports no solver, and no numba.

    It is a dataclass of arrays, numbers, text, lists and other such dataclasses: the model file stores its fields.
    """

    def scores(self, features: Features) -> Floats:
        """float64, higher for the positive class. A row's score does not depend on its neighbours."""

    def features_used(self) -> Integers:
        """Sorted. No other feature affects a score."""

    def renumbered(self, kept: Integers, dense_width: int) -> Self:
        """The same model over only the features `kept` (sorted), of which the first `dense_width` are dense."""


@dataclass(frozen=True)
class Outcome:
    scorer: Scorer
    explanation: Explanation
    warnings: list[Notice]


class Tried(NamedTuple):
    candidate: Any
    quality: float
    gain: float
    """By the job's measure, signed so that higher is better."""
    features: list[Integers]
    """What each split's fit reads, if the algorithm says."""


class Learner(Protocol[Candidate, Fit]):
    """An algorithm, set up for one job. It, its candidates (which are hashable) and its fits may cross a network."""

    @property
    def expected_trials(self) -> int:
        """About how many candidates a search tries. It paces the progress bar."""

    def propose(self, positive: int, history: Sequence[Tried]) -> Candidate | None:
        """The next candidate to try, given how those so far did on held-out rows; None ends the search."""

    def choose(self, history: Sequence[tuple[Candidate, float]]) -> Candidate:
        """The candidate to keep. The time limit may have cut the history short, but never to nothing."""

    def quality(self, ranking: Ranking, candidate: Candidate) -> float:
        """How good these held-out scores are; higher is better. Both classes have some."""

    def fit(self, executor: Executor, rows: Rows, candidate: Candidate, start: Fit | None, *, final: bool) -> Fit:
        """Train on `rows`, which hold both classes. Only a `final` fit must reach the user's tolerance.

        `start` is an earlier fit for the same class: on these rows with another candidate, or on some of them.
        Out of time, it returns at once with the best that it has.
        """

    def scores(self, executor: Executor, fit: Fit, parts: tuple[int, ...]) -> Floats:
        """The scores of the rows in `parts`, in table order."""

    def simplified(self, executor: Executor, fit: Fit) -> Fit:
        """A fit that tuning chose, made as small as a final one is, so that the metrics are of the same recipe."""

    def features_used(self, fit: Fit) -> Integers | None:
        """What the fit reads, where that differs between candidates; else None."""

    def finish(self, executor: Executor, fit: Fit, layout: Layout) -> Outcome:
        """The model of a final fit."""


class Method(Protocol):
    """An algorithm's `learner` module."""

    def shard_count(self, params: Any, setting: Setting, requested: int | None, by_size: int) -> int:
        """How many shards to cut the rows into. It depends on the data and the settings, never on the machine."""

    def prepare(self, params: Any, setting: Setting, executor: Executor, positives: Sequence[int]) -> Learner[Any, Any]:
        """The learner for the classes `positives`."""
