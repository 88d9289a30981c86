"""Which candidates Lp-MKL tries, and which it keeps."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple, TypeAlias

import numpy as np

from measurefit.arrays import Floats
from measurefit.learn.ranking import Ranking
from measurefit.specification.lp_mkl_params import LpMklParams
from measurefit.specification.params import choices

STEP, STEPS_UP, STEPS_DOWN = 4.0, 4, 3
CLEAN, NOISY, SMOOTHING = 0.95, 0.8, 2.0
"""Below a quality of `CLEAN`, a large table tries a hinge that is rounded this widely. Below `NOISY`, where quality
counts average precision, a lower C is likelier to help than a higher one."""
MANY_ROWS = 2000
"""From so many, a noisy table whose kernels fit tries the rounded hinge too."""
BY_AUROC = ("auroc", "accuracy", "balanced_accuracy")
LANDMARKS = (256, 512, 1024, 2048, 4096)
WORTH_A_STEP, WORTH_DOUBLING = 0.01, 0.05
"""The share of the held-out error that a step of C, or twice the landmarks, must remove for the search to go on."""
WORTH_TURNING = 0.03
"""The share that the first step of C must add, for the other way to be tried."""


class KernelCandidate(NamedTuple):
    C: float
    p: float
    lambda_: float
    class_weight: str | None
    landmarks: int
    """Unused where the exact problem is solved."""
    smoothing: float
    """Above 0, it calls for landmarks."""


History: TypeAlias = Sequence[tuple[KernelCandidate, float]]


@dataclass(frozen=True)
class KernelSearch:
    """Every listed value is tried. Omitted landmarks double, and an omitted C steps, while quality rises."""

    params: LpMklParams
    kernels: int
    whole: bool
    """Whether the kernels between all rows fit in memory."""
    rows: int
    measure: str

    @property
    def noisy_below(self) -> float:
        return CLEAN if self.measure in BY_AUROC else NOISY

    @property
    def rounds_below(self) -> float:
        """The quality below which a rounded hinge is tried."""
        if self.params.solver != "auto" or (self.whole and self.rows < MANY_ROWS):
            return 0.0
        return self.noisy_below if self.whole else CLEAN

    @property
    def grows_landmarks(self) -> bool:
        return not self.whole and self.params.landmarks is None

    def origins(self) -> Iterator[KernelCandidate]:
        params = self.params
        norms = choices(params.p or (4 / 3 if params.named_columns() else 2.0))
        weightings = [None] if isinstance(params.class_weight, dict) else choices(params.class_weight)
        lists = choices(params.lambda_), weightings, choices(params.landmarks or LANDMARKS[0])
        smoothing = SMOOTHING if params.solver == "smoothed" else 0.0
        for p, lambda_, class_weight, landmarks in product(norms, *lists):
            # Equal weights on the unit p-ball add up to M^(1 − 1/p).
            for C in sorted(choices(params.C or lambda_ / self.kernels ** (1 - 1 / p))):
                yield KernelCandidate(C, p, lambda_, class_weight, landmarks, smoothing)

    @property
    def expected_trials(self) -> int:
        return sum(1 for _ in self.origins()) * (3 if self.params.C is None else 1) + self.grows_landmarks

    def walk(self, quality: dict[KernelCandidate, float]) -> Iterator[KernelCandidate]:
        """The candidates in order. It reads the quality of each before it gives the next."""
        origins = list(self.origins())
        if self.params.C is not None:
            yield from origins
            yield from self.growth(self.choose([(origin, quality[origin]) for origin in origins]), quality)
            return
        yield (first := origins[0])
        # Landmarks grow before C moves, because too few of them would be made up for by a C that is too high.
        first = yield from self.growth(first, quality)
        # On noisy data a sharp hinge piles the scores up at the margins, where they no longer rank the rows.
        rounding = quality[first] < self.rounds_below and (
            (yield from climb([first, rounded(first)], quality, -WORTH_A_STEP)) != first
        )
        for origin in origins:
            if self.grows_landmarks:
                origin = origin._replace(landmarks=first.landmarks)
            origin = rounded(origin) if rounding else origin
            yield origin
            ways = [(STEP, STEPS_UP), (1 / STEP, STEPS_DOWN)]
            for factor, steps in (
                ways if quality[origin] > self.noisy_below and not origin.smoothing else reversed(ways)
            ):
                path = [origin._replace(C=origin.C * factor**step) for step in range(steps + 1)]
                yield from climb(path, quality, WORTH_A_STEP)
                # Quality is about concave in log C, so the other way can gain no more than this one lost.
                if improves(quality[path[1]], quality[origin], -WORTH_TURNING):
                    break

    def growth(
        self, origin: KernelCandidate, quality: dict[KernelCandidate, float]
    ) -> Generator[KernelCandidate, None, KernelCandidate]:
        path = [origin._replace(landmarks=count) for count in LANDMARKS] if self.grows_landmarks else [origin]
        return climb(path, quality, WORTH_DOUBLING)

    def propose(self, history: History) -> KernelCandidate | None:
        quality = dict(history)
        return next((candidate for candidate in self.walk(quality) if candidate not in quality), None)

    def choose(self, history: History) -> KernelCandidate:
        """The best, and the earliest of equals. Grown landmarks must earn their cost."""
        best, quality = history[0]
        for candidate, other in history[1:]:
            grown = self.grows_landmarks and candidate.landmarks > best.landmarks
            if improves(other, quality, WORTH_DOUBLING if grown else 0):
                best, quality = candidate, other
        return best


def rounded(candidate: KernelCandidate) -> KernelCandidate:
    """More rows bear on a rounded hinge, so it starts at a lower C."""
    return candidate._replace(C=candidate.C / STEP, smoothing=SMOOTHING)


def climb(
    path: list[KernelCandidate], quality: dict[KernelCandidate, float], share: float
) -> Generator[KernelCandidate, None, KernelCandidate]:
    """Go along the path, whose first candidate has been tried, while each step helps. Returns the last that did."""
    for last, candidate in pairwise(path):
        yield candidate
        if not improves(quality[candidate], quality[last], share):
            return last
    return path[-1]


def improves(new: float, old: float, share: float) -> bool:
    return 1 - new < (1 - share) * (1 - old)


def ranking_quality(positives: Floats, negatives: Floats, measure: str) -> float:
    """AUROC, which is steadier than a measure at one threshold. Measures that look at the top of the ranking take
    its mean with the average precision. Both arguments are sorted."""
    ranking = Ranking(positives, negatives)
    if measure in BY_AUROC:
        return ranking.auroc()
    counts = ranking.counts(positives)
    return (ranking.auroc() + float(np.mean(counts.hits / (counts.hits + counts.alarms)))) / 2
