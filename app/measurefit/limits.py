"""The limits on input and on memory. The service sets each from `MEASUREFIT_` and its name in capitals."""

from pydantic import PositiveInt

from measurefit.problems import LimitError, Record

MIB, GIB = 2**20, 2**30
MOST_STORED_MODEL_BYTES = 500 * MIB
"""Postgres sends a value as hex, in one message of at most 1 GiB, and a value in Redis has at most 512 MiB."""


class Limits(Record):
    max_upload_bytes: PositiveInt = 5 * GIB
    max_unpacked_bytes: PositiveInt = 20 * GIB
    max_columns: PositiveInt = 100_000
    max_sparse_features: PositiveInt = 2**24
    max_classes: PositiveInt = 1_000
    max_json_bytes: PositiveInt = 64 * MIB
    max_queued_jobs: PositiveInt = 1_000
    max_model_bytes: PositiveInt = MOST_STORED_MODEL_BYTES
    """Unpacked."""
    max_kernel_bytes: PositiveInt = 2 * GIB
    """Lp-MKL moves to landmarks where its kernel matrices would take more."""

    def enforce(self, limit: str, amount: int, what: str) -> None:
        """Refuse an `amount` of `what` (a plural, such as "columns") that is past the named limit."""
        if amount > (most := getattr(self, limit)):
            raise LimitError(
                f"Found {amount:,} {what}, and the limit is {most:,}. MEASUREFIT_{limit.upper()} raises it."
            )


DEFAULT_LIMITS = Limits()
