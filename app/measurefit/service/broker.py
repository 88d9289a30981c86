"""The connection to a cluster's Redis."""

from functools import cache
from typing import Any

import redis
import structlog
from redis.backoff import NoBackoff
from redis.retry import Retry

from measurefit.service.errors import Unavailable

log = structlog.get_logger()

TIMEOUT_SECONDS = 5
OUTAGES = (redis.ConnectionError, redis.TimeoutError)


@cache
def connect(url: str) -> Any:
    """A client that threads may share. It tries nothing twice: its callers know what is safe to repeat."""
    return redis.Redis.from_url(
        url,
        socket_timeout=TIMEOUT_SECONDS,
        socket_connect_timeout=TIMEOUT_SECONDS,
        retry=Retry(NoBackoff(), 0),
        max_connections=2**16,
    )


def check_broker(url: str | None) -> None:
    try:
        if url is not None:
            connect(url).ping()
    except redis.RedisError as error:
        log.warning("broker unavailable", cause=str(error))
        raise Unavailable("The broker is unavailable; the service's log has the cause. Try again.") from error
