"""The names of a job's keys in Redis. Each contains the job's id, so that a sweep can find it."""

import re
from importlib.metadata import version

RELEASE = version("measurefit")
JOB_PATTERN = "*measurefit:job_*"
JOB_ID = re.compile(rb"measurefit:(job_[0-9a-f]+):")


def journal(job_id: str) -> str:
    return f"measurefit:{job_id}:journal"


def round_store(job_id: str, token: str) -> str:
    return f"measurefit:{job_id}:{token}"
