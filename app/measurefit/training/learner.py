"""What tuning needs from an algorithm. Encoding, validation, calibration and the model file are shared."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

from measurefit.arrays import Floats, Integers
from measurefit.encoding.encoder import Encoder
from measurefit.learn.executor import Executor
from measurefit.learn.measures.base import Measure
from measurefit.learn.ranking import Ranking
from measurefit.learn.shards import BinaryProblem, Features
from measurefit.limits import Limits
from measurefit.model.scorers.protocol import Scorer
from measurefit.model.summary import Explanation
from measurefit.problems import Notice
from measurefit.specification.labels import Label

Candidate = TypeVar("Candidate")
Fit = TypeVar("Fit")


@dataclass(frozen=True)
class TrainingSetup:
    """What an algorithm knows about a job before any row is read into shards."""

    encoder: Encoder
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


@dataclass(frozen=True)
class FinishedFit:
    scorer: Scorer
    explanation: Explanation
    warnings: list[Notice]


class Judgement(NamedTuple):
    quality: float = math.nan
    """What candidates are chosen by; higher is better."""
    gain: float = math.nan
    """The job's measure, signed so that higher is better, if the algorithm works it out."""


class CandidateResult(NamedTuple):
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

    def propose(self, positive: int, history: Sequence[CandidateResult]) -> Candidate | None:
        """The next candidate to try, given how those so far did on held-out rows; None ends the search."""

    def choose(self, history: Sequence[tuple[Candidate, float]]) -> Candidate:
        """The candidate to keep. The time limit may have cut the history short, but never to nothing."""

    def judge(self, ranking: Ranking, candidate: Candidate) -> Judgement:
        """Of held-out scores, of which both classes have some."""

    def fit(
        self, executor: Executor, rows: BinaryProblem, candidate: Candidate, start: Fit | None, *, final: bool
    ) -> Fit:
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

    def finish(self, executor: Executor, fit: Fit, encoder: Encoder) -> FinishedFit:
        """The model of a final fit."""


class Method(Protocol):
    """An algorithm's `learner` module."""

    def shard_count(self, params: Any, setup: TrainingSetup, requested: int | None, by_size: int) -> int:
        """How many shards to cut the rows into. It depends on the data and the settings, never on the machine."""

    def prepare(
        self, params: Any, setup: TrainingSetup, executor: Executor, positives: Sequence[int]
    ) -> Learner[Any, Any]:
        """The learner for the classes `positives`."""
