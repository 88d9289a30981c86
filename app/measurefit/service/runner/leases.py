"""The jobs table as a queue. A claim lasts while it is renewed, and every write checks its fencing token."""

import secrets
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, case, func, select, update

from measurefit.service.database.connection import Database
from measurefit.service.database.notifications import QUEUE_GREW, Notifications, job_changed, job_ended
from measurefit.service.database.schema import UNFINISHED, jobs
from measurefit.service.resources.jobs import Job, JobError, Progress, read_job

RETRY_PAUSE_SECONDS = 2.0
CLAIM_DELAY_SECONDS = 2.0
"""By now, any runner with a free slot would have claimed a job."""
MAX_TRIES = 3
MIN_SHARE_OF_TIME_LIMIT = 0.25
"""A try that had no time left could not replay the earlier ones, and their work would be lost."""


@dataclass(frozen=True)
class Claim:
    """A runner's hold on a job, for one try."""

    job: Job
    token: str
    """The fencing token."""
    spent: float
    """Seconds that earlier tries ran for."""
    made_at: float = field(default_factory=time.monotonic)

    def time_left(self, time_limit: float) -> float:
        return max(time_limit - self.spent, MIN_SHARE_OF_TIME_LIMIT * time_limit)


class Leases:
    """Claims, renews and ends jobs. Each write returns False once the job has been cancelled or claimed by another."""

    def __init__(self, database: Database, notifications: Notifications, seconds: float) -> None:
        self._database, self._notifications, self.seconds = database, notifications, seconds

    def claim(self, *, small_only: bool = False) -> Claim | None:
        """Claim the oldest job that is queued, or whose runner has stopped renewing it."""
        now, token = self._database.now, secrets.token_hex(16)
        due = select(jobs.c.position).where(jobs.c.status.in_(UNFINISHED), jobs.c.due_at <= now)
        due = (due.where(jobs.c.small) if small_only else due).order_by(jobs.c.position).limit(1)
        claiming = update(jobs).where(jobs.c.position == due.with_for_update(skip_locked=True).scalar_subquery())
        claiming = claiming.values(
            status="running",
            stage="starting",
            fencing_token=token,
            due_at=now + self.seconds,
            tries=jobs.c.tries + 1,
            started_at=func.coalesce(jobs.c.started_at, now),
        )
        with self._database.write(durable=False) as connection:
            row = connection.execute(claiming.returning(jobs)).first()
        return None if row is None else Claim(read_job(row), token, row.spent)

    def renew(self, claim: Claim, progress: Progress | None = None) -> bool:
        values: dict[str, Any] = {"due_at": self._database.now + self.seconds}
        if progress is not None:
            # Another try starts from nothing, but the fraction that users see does not fall.
            highest = case((jobs.c.fraction > progress.fraction, jobs.c.fraction), else_=progress.fraction)
            values |= {"stage": progress.stage, "fraction": highest}
        return self._write(claim, values, durable=False)

    def succeed(self, claim: Claim, model_id: str | None, save: Callable[[Connection], None]) -> bool:
        """End the job, and `save` its result in the same transaction."""
        values = {"status": "succeeded", "stage": "done", "fraction": 1, "model_id": model_id}
        return self._write(claim, self._end_values() | values, save)

    def fail(self, claim: Claim, error: JobError) -> bool:
        return self._write(claim, self._end_values() | {"status": "failed", "error": error.model_dump_json()})

    def retry(self, claim: Claim, cause: str) -> bool:
        """Queue the job again after a failure that may pass. After its last try it fails, with the cause."""
        if claim.job.tries >= MAX_TRIES:
            message = f"The job was given up after {MAX_TRIES} tries. {cause}"
            return self.fail(claim, JobError(code="interrupted", message=message))
        return self._requeue(claim, due_at=self._database.now + RETRY_PAUSE_SECONDS * claim.job.tries)

    def hand_over(self, claim: Claim) -> bool:
        """Give the job to the next runner at once. It does not count as a try."""
        return self._requeue(claim, due_at=0, tries=jobs.c.tries - 1)

    def demote_if_blocking(self, claim: Claim) -> bool:
        """If a small job is kept waiting, count the claimed one as large from now on, and return True."""
        waiting = select(jobs.c.id).where(jobs.c.status == "queued", jobs.c.small, jobs.c.tries == 0)
        with self._database.read() as connection:
            blocked = connection.scalar(
                waiting.where(jobs.c.created_at < self._database.now - CLAIM_DELAY_SECONDS).limit(1)
            )
        return blocked is not None and self._write(claim, {"small": False}, durable=False)

    def _requeue(self, claim: Claim, **values: Any) -> bool:
        held = self._write(claim, {"status": "queued", "stage": "queued", "fencing_token": None, **values})
        self._notifications.send(QUEUE_GREW)
        return held

    def _end_values(self) -> dict[str, Any]:
        return {"fencing_token": None, "finished_at": self._database.now}

    def _write(
        self,
        claim: Claim,
        values: Mapping[str, Any],
        also: Callable[[Connection], None] | None = None,
        *,
        durable: bool = True,
    ) -> bool:
        fenced = update(jobs).where(jobs.c.id == claim.job.id, jobs.c.fencing_token == claim.token)
        spent = claim.spent + time.monotonic() - claim.made_at
        with self._database.write(durable=durable) as connection:
            held = connection.execute(fenced.values({**values, "spent": spent})).rowcount == 1
            if held and also is not None:
                also(connection)
        if held and "finished_at" in values:
            self._notifications.send(job_ended(claim.job.id))
        elif held and "stage" in values:
            self._notifications.send(job_changed(claim.job.id))
        return held
