import httpx
import pytest
from tritonclient.http import InferenceServerClient
from tritonclient.utils import InferenceServerException

from tests.api.test_open_inference import tensors
from tests.servers import Server, assert_problem, churn_csv

FULL, SECOND, PREDICT = "full-key-1", "full-key-2", "predict-key-1"
PROBES = ("/healthz", "/readyz", "/v2/health/live", "/v2/health/ready")


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """With keys and low limits."""
    limits = {"max_upload_bytes": 20_000, "max_json_bytes": 1000, "max_columns": 4, "max_classes": 2}
    with Server(
        tmp_path_factory.mktemp("guarded"), api_keys=f"{FULL}, {SECOND}", predict_keys=PREDICT, **limits
    ) as server:
        yield server


@pytest.fixture(scope="module")
def model_id(guarded):
    return guarded.train(guarded.upload(churn_csv()))["id"]


@pytest.fixture
def stranger(guarded):
    with httpx.Client(base_url=guarded.url, trust_env=False) as client:
        yield client


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.mark.parametrize("host", ["example.test", "localhost.example.test", "127.0.0.1.example.test:80", "[::1"])
def test_without_keys_a_foreign_host_is_refused(client, host):
    assert_problem(client.get("/v1/models", headers={"Host": host}), 403, "Host")


@pytest.mark.parametrize("host", ["localhost:8000", "127.0.0.1", "[::1]:9"])
def test_without_keys_loopback_names_are_served(client, host):
    assert client.get("/v1/models", headers={"Host": host}).status_code == 200


def test_another_sites_origin_is_refused_with_or_without_keys(server, guarded):
    for each in (server, guarded):
        for origin in ("https://example.test", "null", "http://127.0.0.1:1"):
            assert_problem(each.client.post("/v1/jobs", json={}, headers={"Origin": origin}), 403, "Origin")
        assert each.client.get("/v1/jobs", headers={"Origin": each.url}).status_code == 200


def test_every_operation_but_the_health_checks_needs_a_key(guarded, stranger):
    for path, operations in stranger.get("/openapi.json").json()["paths"].items():
        for method in operations:
            for headers in ({}, bearer(FULL[:-1]), {"Authorization": "Bearer"}, {"Authorization": "Basic é".encode()}):
                response = stranger.request(method, path, headers=headers)
                assert response.status_code == (200 if path.endswith(PROBES) else 401), path
    assert stranger.get("/docs").is_success
    assert stranger.get("/docs-assets/swagger-ui.css").is_success
    assert stranger.get("/v1/jobs", headers=bearer(SECOND) | {"Host": "models.example.test"}).is_success
    assert "key-1" not in guarded.log.read_text()


def test_a_browser_is_asked_for_the_key_by_http_basic(stranger):
    assert stranger.get("/").headers["www-authenticate"].startswith("Basic ")
    assert stranger.get("/v1/jobs").headers["www-authenticate"] == "Bearer"
    assert stranger.get("/v1/jobs", auth=("anyone", FULL)).is_success
    assert_problem(stranger.get("/v1/jobs", auth=("anyone", "wrong")), 401)


def test_a_predict_key_can_predict_and_nothing_else(stranger, model_id):
    rows = {"rows": [{"tenure": 1, "plan": "plus", "spend": 3}]}
    inputs = [
        {"name": name, "datatype": "BYTES", "shape": [1], "data": [str(x)]} for name, x in rows["rows"][0].items()
    ]
    inference = {"inputs": inputs}
    for path, operations in stranger.get("/openapi.json").json()["paths"].items():
        for method in operations:
            url, is_v2 = path.replace("{model_id}", model_id), path.startswith("/v2")
            response = stranger.request(method, url, json=inference if is_v2 else rows, headers=bearer(PREDICT))
            assert response.status_code == (200 if is_v2 or path.endswith(("/predict", *PROBES)) else 403), path


def test_a_triton_client_with_a_predict_key_may_infer_and_probes_need_no_key(guarded, stranger, model_id):
    with InferenceServerClient(guarded.url.removeprefix("http://")) as triton:
        assert triton.is_server_ready()
        assert triton.get_model_metadata(model_id, headers=bearer(PREDICT))["name"] == model_id
        assert len(triton.infer(model_id, tensors(), headers=bearer(PREDICT)).as_numpy("label")) == 3
        with pytest.raises(InferenceServerException, match=r"\[401\] The key is missing"):
            triton.infer(model_id, tensors())
    assert stranger.get(f"/v1/models/{model_id}/export?format=sql", headers=bearer(PREDICT)).status_code == 403


def test_each_limit_is_refused_by_name(guarded):
    post, large = guarded.client.post, churn_csv(2000).encode()
    assert_problem(post("/v1/datasets", files={"file": ("t.csv", large)}), 413, "MEASUREFIT_MAX_UPLOAD_BYTES")
    assert_problem(post("/v1/datasets?filename=t.csv", content=iter([large])), 413, "MEASUREFIT_MAX_UPLOAD_BYTES")
    assert_problem(post("/v1/jobs", json={"target": "y" * 1000}), 413, "MEASUREFIT_MAX_JSON_BYTES")
    assert_problem(post("/v1/datasets?filename=t.csv", content="a,b,c,d,e\n1,2,3,4,5\n"), 413, "MEASUREFIT_MAX_COLUMNS")
    three_classes = {"dataset_id": guarded.upload(churn_csv())["id"], "target": "plan"}
    assert_problem(post("/v1/jobs", json=three_classes), 422, "MEASUREFIT_MAX_CLASSES")
