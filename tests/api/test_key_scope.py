"""Paths that only resemble the ones that a key may reach."""

import asyncio

import httpx
import pytest
from pydantic import SecretStr
from starlette.responses import Response

from measurefit.api.middleware.access_control import AccessControl
from measurefit.service.settings import Settings


@pytest.mark.parametrize(
    ("key", "method", "path", "status"),
    [
        ("", "GET", "/healthz", 200),
        ("", "GET", "/v1/aliases/healthz", 401),
        ("", "GET", "/v1/models/docs/export", 401),
        ("", "GET", "/healthz/more", 401),
        ("predict", "POST", "/v1/models/churn/predict", 200),
        ("predict", "POST", "/v1/models/churn/predictions", 403),
        ("predict", "POST", "/v1/models/predict/evaluations", 403),
        ("predict", "DELETE", "/v1/aliases/v2", 403),
    ],
)
def test_the_whole_path_decides_what_a_key_may_reach(key, method, path, status):
    settings = Settings.model_construct(api_keys=(SecretStr("full"),), predict_keys=(SecretStr("predict"),))
    client = httpx.AsyncClient(
        transport=httpx.ASGITransport(AccessControl(Response(), settings)), base_url="http://localhost"
    )
    response = asyncio.run(client.request(method, path, headers={"Authorization": f"Bearer {key}"}))
    assert response.status_code == status
