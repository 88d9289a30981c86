"""A chord's two Celery tasks. Both are pure, so it does no harm when one is delivered twice."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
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
from measurefit_workers.protocol.messages import MapMessage, RoundMessage
from measurefit_workers.protocol.round_store import RoundClosed, isolated_field, result_field
from measurefit_workers.worker.active_rounds import ActiveRound, ActiveRounds
from measurefit_workers.worker.scheduler import CoreScheduler
from measurefit_workers.worker.shard_cache import ShardCache


class ChordTasks:
    def __init__(self, settings: Settings, redis: Any, folder: Path) -> None:
        self.rounds, self._scheduler = ActiveRounds(redis), CoreScheduler(settings.threads)
        self._shards, self._storage = ShardCache(folder, settings.max_shard_bytes), Storage(settings)

    def map(self, round_message: list[Any], map_message: list[Any], worker: str) -> str:
        """Make the task's calls, and return the field of the round store that holds their results."""
        with self._reporting_failures(round_message) as round:
            task = MapMessage(*map_message)
            field = result_field(round.number, task.position)
            with round.task_locks[task.position], self._scheduler.core(round.job_id, isolated=task.isolated):
                if round.store.read(round.number, [field]) == [None]:
                    if task.isolated:
                        round.store.write(round.number, isolated_field(round.number, task.position), worker.encode())
                    round.store.write(round.number, field, round.serializer.pack(self._compute(round, task)))
            return field

    def reduce(self, fields: list[str], round_message: list[Any], combines: list[str] | None, worker: str) -> None:
        """Reply to the coordinator with the map tasks' results, combined in shard order if there are `combines`."""
        with self._reporting_failures(round_message) as round:
            pack, unpack = round.serializer.pack, round.serializer.unpack
            by_task = [unpack(data) for data in round.store.read(round.number, fields)]
            if combines is None:
                results = [result for results in by_task for result in results]
            else:
                by_call = zip(round.load_all(combines), zip(*by_task, strict=True), strict=True)
                results = [pack(combine([unpack(part) for part in parts])) for combine, parts in by_call]
            round.store.reply(round.number, pack(results))

    def forget(self, job_id: str) -> None:
        self._shards.forget(job_id)
        self._scheduler.forget(job_id)

    def _compute(self, round: ActiveRound, task: MapMessage) -> list[bytes]:
        subject: Any = SubtaskContext(self._storage, round)
        if task.shard is not None:
            shard = self._shards.get(round.job_id, task.shard, partial(round.load, task.shard), subject)
            subject = shard if task.kind == "step" else ThreadExecutor([shard], round)
        results = []
        for function, argument in round.load_all(task.calls):
            round.check()
            results.append(round.serializer.pack(function(subject, argument)))
        return results

    @contextmanager
    def _reporting_failures(self, message: list[Any]) -> Iterator[ActiveRound]:
        """A failure is the round's reply, at once. Celery would report it only after every other task had ended."""
        with self.rounds.join(RoundMessage(*message)) as round:
            try:
                yield round
            except (RoundClosed, Cancelled, *OUTAGES):
                raise Ignore from None
            except Exception as error:
                if isinstance(error, RedisError):
                    error = Unavailable(f"The broker refused a result: {error}")
                with suppress(RedisError):
                    round.store.reply(round.number, round.serializer.pack(failure_of(error, round.job_id)))
                raise Ignore from None
