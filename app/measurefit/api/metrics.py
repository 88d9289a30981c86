"""Prometheus metrics of one API process."""

from collections.abc import Iterator
from contextlib import suppress
from typing import get_args

from prometheus_client import REGISTRY, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric

from measurefit.service.errors import Unavailable
from measurefit.service.resources.jobs import Jobs, Status

REQUESTS = Histogram(
    "measurefit_request_seconds",
    "Time from a request's arrival to the start of its answer.",
    ["method", "route", "status"],
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5, 30, 120),
)
PREDICTED_ROWS = Counter("measurefit_predicted_rows", "Rows scored by predict calls.")


class _JobCounts:
    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs

    def collect(self) -> Iterator[Metric]:
        family = GaugeMetricFamily("measurefit_jobs", "Jobs in the database.", labels=["status"])
        with suppress(Unavailable):
            counts = self._jobs.count_by_status()
            for status in get_args(Status):
                family.add_metric([status], counts.get(status, 0))
            yield family


def exposition(jobs: Jobs) -> bytes:
    return generate_latest(REGISTRY) + generate_latest(_JobCounts(jobs))
