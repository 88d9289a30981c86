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

C_RATIO, STEPS_UP, STEPS_DOWN = 4.0, 4, 3
CLEAN, NOISY, SMOOTHING = 0.95, 0.8, 2.0
"""Below a quality of `CLEAN`, a large table tries a hinge that is smoothed this widely. Below `NOISY`, where quality
counts average precision, a lower C is likelier to help than a higher one."""
MANY_ROWS = 2000
"""From so many, a noisy table whose kernels fit tries the smoothed hinge too."""
BY_AUROC = ("auroc", "accuracy", "balanced_accuracy")
LANDMARKS = (256, 512, 1024, 2048, 4096)
MIN_STEP_GAIN, MIN_DOUBLING_GAIN = 0.01, 0.05
"""The share of the held-out error that a step of C, or twice the landmarks, must remove for the search to go on."""
MIN_LOSS_TO_TURN = 0.03
"""The share of that error which the first step of C must add, for the other direction to be tried."""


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
    full_kernels: bool
    """Whether the kernels between all rows fit in memory."""
    rows: int
    measure: str

    @property
    def noisy_below(self) -> float:
        return CLEAN if self.measure in BY_AUROC else NOISY

    @property
    def smooths_below(self) -> float:
        """The quality below which a smoothed hinge is tried."""
        if self.params.solver != "auto" or (self.full_kernels and self.rows < MANY_ROWS):
            return 0.0
        return self.noisy_below if self.full_kernels else CLEAN

    @property
    def grows_landmarks(self) -> bool:
        return not self.full_kernels and self.params.landmarks is None

    def starts(self) -> Iterator[KernelCandidate]:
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
        return sum(1 for _ in self.starts()) * (3 if self.params.C is None else 1) + self.grows_landmarks

    def candidates(self, quality: dict[KernelCandidate, float]) -> Iterator[KernelCandidate]:
        """The candidates in order. It reads the quality of each before it gives the next."""
        starts = list(self.starts())
        if self.params.C is not None:
            yield from starts
            yield from self.grow_landmarks(self.choose([(start, quality[start]) for start in starts]), quality)
            return
        yield (first := starts[0])
        # Landmarks grow before C moves, because too few of them would be made up for by a C that is too high.
        first = yield from self.grow_landmarks(first, quality)
        # On noisy data the exact hinge piles the scores up at the margins, where they no longer rank the rows.
        smooths = quality[first] < self.smooths_below and (
            (yield from hill_climb([first, smoothed(first)], quality, -MIN_STEP_GAIN)) != first
        )
        for start in starts:
            if self.grows_landmarks:
                start = start._replace(landmarks=first.landmarks)
            start = smoothed(start) if smooths else start
            yield start
            yield from self.tune_cost(start, quality)

    def tune_cost(self, start: KernelCandidate, quality: dict[KernelCandidate, float]) -> Iterator[KernelCandidate]:
        """Steps of C: first up on clean data, and first down on noisy data."""
        up, down = (C_RATIO, STEPS_UP), (1 / C_RATIO, STEPS_DOWN)
        is_clean = quality[start] > self.noisy_below and not start.smoothing
        for factor, steps in (up, down) if is_clean else (down, up):
            path = [start._replace(C=start.C * factor**step) for step in range(steps + 1)]
            yield from hill_climb(path, quality, MIN_STEP_GAIN)
            # Quality is about concave in log C, so the other direction can gain no more than this one lost.
            if improves(quality[path[1]], quality[start], -MIN_LOSS_TO_TURN):
                break

    def grow_landmarks(
        self, start: KernelCandidate, quality: dict[KernelCandidate, float]
    ) -> Generator[KernelCandidate, None, KernelCandidate]:
        path = [start._replace(landmarks=count) for count in LANDMARKS] if self.grows_landmarks else [start]
        return hill_climb(path, quality, MIN_DOUBLING_GAIN)

    def propose(self, history: History) -> KernelCandidate | None:
        quality = dict(history)
        return next((candidate for candidate in self.candidates(quality) if candidate not in quality), None)

    def choose(self, history: History) -> KernelCandidate:
        """The best, and the earliest of equals. Grown landmarks must earn their cost."""
        best, quality = history[0]
        for candidate, other in history[1:]:
            grown = self.grows_landmarks and candidate.landmarks > best.landmarks
            if improves(other, quality, MIN_DOUBLING_GAIN if grown else 0):
                best, quality = candidate, other
        return best


def smoothed(candidate: KernelCandidate) -> KernelCandidate:
    """More rows bear on a smoothed hinge, so it starts at a lower C."""
    return candidate._replace(C=candidate.C / C_RATIO, smoothing=SMOOTHING)


def hill_climb(
    path: list[KernelCandidate], quality: dict[KernelCandidate, float], share: float
) -> Generator[KernelCandidate, None, KernelCandidate]:
    """Go along the path, whose first candidate has been tried, while each step helps. Returns the last that did."""
    for last, candidate in pairwise(path):
        yield candidate
        if not improves(quality[candidate], quality[last], share):
            return last
    return path[-1]


def improves(new: float, old: float, share: float) -> bool:
    """Whether the new quality removes this share of the old error."""
    return 1 - new < (1 - share) * (1 - old)


def ranking_quality(positives: Floats, negatives: Floats, measure: str) -> float:
    """AUROC, which is steadier than a measure at one threshold. Measures that look at the top of the ranking take
    its mean with the average precision. Both arguments are sorted."""
    ranking = Ranking(positives, negatives)
    if measure in BY_AUROC:
        return ranking.auroc()
    counts = ranking.counts(positives)
    return (ranking.auroc() + float(np.mean(counts.hits / (counts.hits + counts.alarms)))) / 2
