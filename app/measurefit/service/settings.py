"""Everything that can be configured, read from `MEASUREFIT_` variables."""

import ipaddress
import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import psutil
from pydantic import Field, PositiveInt, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from measurefit.limits import GIB, MIB, Limits
from measurefit.problems import InputError

Keys = Annotated[tuple[SecretStr, ...], NoDecode]

CONTAINER_MEMORY = Path("/sys/fs/cgroup/memory.max")


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _memory() -> int:
    """Of the machine, or of the container where that has a limit."""
    total = int(psutil.virtual_memory().total)
    with suppress(OSError, ValueError):
        return min(total, int(CONTAINER_MEMORY.read_text()))
    return total


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(env_prefix="MEASUREFIT_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Path("measurefit-data")
    """Scratch files, and the database and the datasets unless their URLs are set."""
    database_url: Annotated[str, Field(pattern=r"^(postgres(ql)?(\+psycopg)?://|sqlite:///.)")] | None = Field(
        default=None, repr=False
    )
    storage_url: Annotated[str, Field(pattern=r"^(file:///|s3://.)")] | None = None
    broker_url: Annotated[str, Field(pattern=r"^rediss?://.")] | None = Field(default=None, repr=False)
    api_keys: Keys = ()
    predict_keys: Keys = ()
    access_log: Literal["all", "most", "none"] = "most"
    """`most` leaves out the predictions and probes that succeed."""
    job_slots: PositiveInt = 1
    """Jobs of any size that a process runs at once. One more slot is kept for small jobs."""
    threads: PositiveInt = Field(default_factory=_cores)
    """Of each job, or of a worker."""
    max_job_memory_bytes: PositiveInt = Field(default_factory=lambda: _memory() * 3 // 4)
    model_cache_bytes: PositiveInt = GIB
    lease_seconds: Annotated[float, Field(ge=1, le=3600)] = 10.0
    """How long a runner may be silent before its job is taken over. A worker may be silent for half as long."""
    max_shard_bytes: PositiveInt = 50 * GIB
    """On a worker's disk."""
    max_replay_bytes: PositiveInt = 128 * MIB
    """In Redis, for each job: the results that let another runner resume it."""

    @field_validator("api_keys", "predict_keys", mode="before")
    @classmethod
    def _split(cls, keys: Any) -> Any:
        return [key.strip() for key in keys.split(",") if key.strip()] if isinstance(keys, str) else keys

    @property
    def has_keys(self) -> bool:
        return bool(self.api_keys or self.predict_keys)

    @cached_property
    def limits(self) -> Limits:
        return Limits(**{name: getattr(self, name) for name in Limits.model_fields})


def read_settings(**flags: Any) -> Settings:
    """The environment's settings, overridden by those `flags` that are not None."""
    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        # The values stay out of the message: a URL may hold a password.
        messages = [f"MEASUREFIT_{str(each['loc'][0]).upper()}: {each['msg']}." for each in error.errors()]
        raise InputError(" ".join(messages)) from None
