"""A chord's two tasks. Both are pure, so it does no harm when one is delivered twice."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from celery.exceptions import Ignore
from redis import RedisError

from measurefit.learn.executor import Cancelled
from measurefit.learn.threads import ThreadExecutor
from measurefit.service.broker import OUTAGES
from measurefit.service.errors import Unavailable
from measurefit.service.runner.context import SubtaskContext
from measurefit.service.runner.failures import failure_of
from measurefit.service.settings import Settings
from measurefit.service.storage import Storage
from measurefit_workers.cores import Cores
from measurefit_workers.desk import Closed, alone_field, result_field
from measurefit_workers.holdings import Holdings
from measurefit_workers.orders import Order, Round
from measurefit_workers.visits import Visit, Visits


class Tasks:
    def __init__(self, settings: Settings, redis: Any, folder: Path) -> None:
        self.visits, self._cores = Visits(redis), Cores(settings.threads)
        self._holdings, self._storage = Holdings(folder, settings.max_shard_bytes), Storage(settings)

    def map(self, round: list[Any], order: list[Any], worker: str) -> str:
        """Make the order's calls, and return the field that holds their results."""
        with self._serving(round) as visit:
            task, number = Order(*order), visit.round.number
            field = result_field(number, task.position)
            with visit.locks[task.position], self._cores.held(visit.round.job_id, alone=task.alone):
                if visit.desk.read(number, [field]) == [None]:
                    if task.alone:
                        visit.desk.write(number, alone_field(number, task.position), worker.encode())
                    visit.desk.write(number, field, visit.wire.pack(self._results(visit, task)))
            return field

    def reduce(self, fields: list[str], round: list[Any], combines: list[str] | None, worker: str) -> None:
        with self._serving(round) as visit:
            wire = visit.wire
            by_task = [wire.unpack(data) for data in visit.desk.read(visit.round.number, fields)]
            if combines is None:
                results = [result for results in by_task for result in results]
            else:
                by_call = zip(visit.values(combines), zip(*by_task, strict=True), strict=True)
                results = [wire.pack(combine([wire.unpack(part) for part in parts])) for combine, parts in by_call]
            visit.desk.reply(visit.round.number, wire.pack(results))

    def forget(self, job_id: str) -> None:
        self._holdings.drop(job_id)
        self._cores.forget(job_id)

    def _results(self, visit: Visit, order: Order) -> list[bytes]:
        subject: Any = SubtaskContext(self._storage, visit)
        if (digest := order.shard) is not None:
            shard = self._holdings.shard(visit.round.job_id, digest, lambda: visit.values([digest])[0], subject)
            subject = shard if order.kind == "step" else ThreadExecutor([shard], visit)
        results = []
        for function, argument in visit.values(order.calls):
            visit.check()
            results.append(visit.wire.pack(function(subject, argument)))
        return results

    @contextmanager
    def _serving(self, round: list[Any]) -> Iterator[Visit]:
        """A failure goes straight to the runner. Celery is told to ignore the task, so that it stores nothing."""
        with self.visits.visit(Round(*round)) as visit:
            try:
                yield visit
            except (Closed, Cancelled, *OUTAGES):
                raise Ignore from None
            except Exception as error:
                if isinstance(error, RedisError):
                    error = Unavailable(f"The broker refused a result: {error}")
                with suppress(RedisError):
                    visit.desk.reply(visit.round.number, visit.wire.pack(failure_of(error, visit.round.job_id)))
                raise Ignore from None
