"""How a chunk's numbers were printed, so that a stored value gives back its text."""

from decimal import Decimal
from typing import NamedTuple

from measurefit.tables.cells.words import to_text


class Style(NamedTuple):
    notation: str
    """As in `printf`: `f`, `e`, `E` or `g`. It is empty for numbers that a file held as numbers, not as text."""
    decimals: int = 0
    """With `f` the fewest, for a number takes more where it needs them."""
    mark: str = "."

    def to_text(self, value: float) -> str:
        if not self.notation:
            return to_text(value)
        decimals = self.decimals
        if self.notation == "f" and not value.is_integer():
            decimals = max(decimals, -int(Decimal(repr(value)).as_tuple().exponent))
        return format(value, f".{decimals}{self.notation}").replace(".", self.mark)


NATIVE = Style("")
