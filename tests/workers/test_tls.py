import subprocess

import pytest
import redis
from kombu.exceptions import OperationalError

from measurefit.service.broker import connect
from measurefit_workers.protocol.celery_app import create_app
from tests.clusters import Redis, free_port
from tests.conftest import setting


def test_every_connection_over_tls_checks_the_certificate(tmp_path):
    setting("MEASUREFIT_TEST_CLUSTER")
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    request = "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    files = ["--tls-key-file", key, "--tls-cert-file", certificate]
    server = Redis().start("--tls-port", str(port), "--tls-auth-clients", "no", *files)
    url = f"rediss://127.0.0.1:{port}/0"
    try:
        for client in (
            connect,
            lambda url: create_app(url, 10).backend.client,
            lambda url: create_app(url, 10).connection_for_write().channel().client,
        ):
            assert client(f"{url}?ssl_ca_certs={certificate}").ping()
            with pytest.raises((redis.ConnectionError, OperationalError), match="CERTIFICATE_VERIFY_FAILED"):
                client(url).ping()
    finally:
        server.stop()
