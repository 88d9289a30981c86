"""The Celery app, set up for short chords that nobody waits on through Celery."""

import ssl
from typing import Any

from celery import Celery
from celery.backends.redis import RedisBackend
from kombu import Exchange, Queue

from measurefit.service.broker import TIMEOUT_SECONDS
from measurefit_workers import keys

MAP, REDUCE = "measurefit.map", "measurefit.reduce"


class QuietBackend(RedisBackend):  # type: ignore[misc]
    """Joins chords. The stock backend also subscribes to each task's result, and leaks those that nobody reads."""

    def on_task_call(self, *_: Any) -> None:
        pass

    def add_pending_result(self, result: Any, *_: Any, **__: Any) -> Any:
        return result

    def remove_pending_result(self, result: Any) -> Any:
        return result

    def keys_of_chord(self, chord_id: str) -> list[bytes]:
        return [self.get_key_for_group(chord_id, suffix) for suffix in (".c", ".d", ".j", ".s", ".t")]


def create_app(broker_url: str) -> Any:
    app = Celery("measurefit", fixups=[])
    app.conf.update(
        broker_url=broker_url,
        result_backend=f"{__name__}:QuietBackend+{broker_url}",
        task_serializer="msgpack",
        result_serializer="msgpack",
        accept_content=["msgpack"],
        task_routes=[_route],
        task_ignore_result=True,
        result_backend_thread_safe=True,
        redis_socket_timeout=TIMEOUT_SECONDS,
        redis_socket_connect_timeout=TIMEOUT_SECONDS,
        # The runner launches a round again whatever goes wrong, so Celery is to retry and redeliver nothing.
        task_publish_retry=False,
        result_backend_transport_options={"retry_policy": {"max_retries": 0}},
        broker_transport_options={
            "ack_emulation": False,
            "priority_steps": [0],
            "max_retries": 0,
            "socket_timeout": TIMEOUT_SECONDS,
            "socket_connect_timeout": TIMEOUT_SECONDS,
            "socket_keepalive": True,
        },
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        # A queue has one reader, which takes each message at once and decides by itself what runs first.
        worker_prefetch_multiplier=0,
        worker_enable_remote_control=False,
        worker_disable_rate_limits=True,
    )
    if broker_url.startswith("rediss:"):
        # Left to itself, Celery's backend refuses such a URL and its broker trusts any certificate.
        tls = {"ssl_cert_reqs": ssl.CERT_REQUIRED}
        app.conf.update(broker_use_ssl=tls, redis_backend_use_ssl=tls)
    return app


def queue_of(worker: str) -> Any:
    """On Redis a queue is a list, which needs no declaring. That would leave a key behind for ever."""
    return Queue(keys.queue(worker), Exchange(""), keys.queue(worker), no_declare=True)


def _route(_name: str, _args: Any, kwargs: dict[str, Any], *_: Any, **__: Any) -> dict[str, Any]:
    return {"queue": queue_of(kwargs["worker"])}
