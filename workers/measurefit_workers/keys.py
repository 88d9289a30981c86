"""The names in Redis. All of a job's keys hold its id, and all of a worker's hold its name, so both can be swept."""

import re
from importlib.metadata import version

RELEASE = version("measurefit")
ROSTER = f"measurefit:workers:{RELEASE}"
"""By release, so that during an upgrade a job's rounds stay among nodes that run the same code."""

PATTERN = "*measurefit:*"
OF_JOB = re.compile(r"measurefit:(job_[0-9a-f]+):")


def queue(worker: str) -> str:
    return f"measurefit:queue:{worker}"


def obituary(worker: str) -> str:
    return f"measurefit:died:{worker}"


def journal(job_id: str) -> str:
    return f"measurefit:{job_id}:journal"


def desk(job_id: str, token: str) -> str:
    return f"measurefit:{job_id}:{token}"


def replies(desk: str) -> str:
    return f"{desk}:replies"
