"""What every algorithm's trained model can do."""

from typing import Protocol, Self

from measurefit.arrays import Floats, Integers
from measurefit.learn.shards import Features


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

    @property
    def work_per_row(self) -> int:
        """About how many numbers a row's reasons pass through."""

    @property
    def holds_training_rows(self) -> bool: ...
