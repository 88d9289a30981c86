"""The Celery app, set up for short chords whose tasks each go to one named worker."""

import ssl
from typing import Any

from celery import Celery
from kombu import Exchange, Queue

from measurefit.service.broker import TIMEOUT_SECONDS

MAP, REDUCE = "measurefit.map", "measurefit.reduce"


def create_app(broker_url: str, lease_seconds: float) -> Any:
    """Every task takes a `worker` keyword, and is routed to that worker's queue."""

    def route(_name: str, _args: Any, kwargs: dict[str, Any], *_: Any, **__: Any) -> dict[str, Any]:
        # A live worker takes each message at once, so only the queue of a dead one lasts long enough to expire.
        return {"queue": worker_queue(kwargs["worker"], expires=lease_seconds)}

    app = Celery("measurefit", fixups=[])
    app.conf.update(
        broker_url=broker_url,
        result_backend=broker_url,
        task_serializer="msgpack",
        result_serializer="msgpack",
        accept_content=["msgpack"],
        task_routes=[route],
        task_ignore_result=True,
        result_backend_thread_safe=True,
        redis_socket_timeout=TIMEOUT_SECONDS,
        redis_socket_connect_timeout=TIMEOUT_SECONDS,
        # Celery cannot redeliver what a dead worker's queue or an emptied Redis held. coordinator/rounds.py retries.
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
        # A worker takes each message at once, and worker/scheduler.py decides what runs first.
        worker_prefetch_multiplier=0,
        worker_enable_remote_control=False,
        worker_disable_rate_limits=True,
    )
    if broker_url.startswith("rediss:"):
        # Left to itself, Celery's backend refuses such a URL and its broker trusts any certificate.
        tls = {"ssl_cert_reqs": ssl.CERT_REQUIRED}
        app.conf.update(broker_use_ssl=tls, redis_backend_use_ssl=tls)
    return app


def worker_queue(worker: str, **options: Any) -> Any:
    """A queue with no exchange. `worker_direct` binds one, and the binding stays in Redis after the worker dies."""
    name = f"measurefit:queue:{worker}"
    return Queue(name, Exchange(""), name, **options)
