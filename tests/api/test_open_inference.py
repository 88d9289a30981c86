import json

import numpy as np
import pytest
from tritonclient.http import InferenceServerClient, InferInput, InferRequestedOutput
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from measurefit.model.file import write_model
from tests.problems import Workshop
from tests.shipped import JOBS

COLUMNS = {
    "tenure": np.array([3, 40, 12], np.int32),
    "plan": np.array(["basic", "plus", "née"], object),
    "spend": np.array([20.5, np.nan, 80], np.float32),
}
ROWS = [
    {"tenure": 3, "plan": "basic", "spend": 20.5},
    {"tenure": 40, "plan": "plus", "spend": None},
    {"tenure": 12, "plan": "née", "spend": 80},
]


@pytest.fixture(scope="module")
def triton(server):
    with InferenceServerClient(server.url.removeprefix("http://")) as client:
        yield client


def tensors(columns=COLUMNS, binary=True):
    return [
        InferInput(name, list(data.shape), np_to_triton_dtype(data.dtype)).set_data_from_numpy(data, binary)
        for name, data in columns.items()
    ]


def imported(client, folder, job):
    model, rows = JOBS[job](Workshop(folder))
    return client.post("/v1/models/import", files={"file": write_model(model)}).json()["id"], model, rows


def test_a_client_finds_the_server_and_a_model_by_its_alias(client, triton, model):
    client.put("/v1/aliases/v2-churn", json={"model_id": model["id"]})
    assert triton.is_server_live()
    assert triton.is_server_ready()
    assert triton.get_server_metadata().keys() == {"name", "version", "extensions"}
    assert triton.is_model_ready("v2-churn")
    assert triton.is_model_ready("v2-churn", model["id"])
    assert not triton.is_model_ready("v2-churn", "2")
    assert not triton.is_model_ready("nothing")
    metadata = triton.get_model_metadata("v2-churn")
    assert (metadata["name"], metadata["versions"]) == ("v2-churn", [model["id"]])
    assert [each["name"] for each in metadata["inputs"]] == model["columns_used"]
    assert [tuple(each.values()) for each in metadata["outputs"]] == [
        ("label", "BYTES", [-1]),
        ("probability", "FP64", [-1]),
        ("score", "FP64", [-1]),
    ]


@pytest.mark.parametrize(("binary", "shape"), [(True, [3]), (False, [3, 1])])
def test_tensors_score_as_rows_do(server, triton, model, binary, shape):
    columns = {name: data.reshape(shape) for name, data in COLUMNS.items()}
    result = triton.infer(model["id"], tensors(columns, binary), request_id="42", parameters={"explain": 2})
    expected = server.predict(model["id"], ROWS, explain=2)
    for name in ("label", "probability", "score"):
        assert result.as_numpy(name).tolist() == [row[name] for row in expected["predictions"]]
    assert [*map(json.loads, result.as_numpy("reasons"))] == [row["reasons"] for row in expected["predictions"]]
    assert json.loads(result.get_response()["parameters"]["warnings"]) == expected["warnings"]
    assert result.get_response()["id"] == "42"


def test_only_the_outputs_that_are_asked_for_come_back(triton, model):
    result = triton.infer(model["id"], tensors(), model["id"], [InferRequestedOutput("score")])
    assert [output["name"] for output in result.get_response()["outputs"]] == ["score"]
    with pytest.raises(InferenceServerException, match="no output 'odds'"):
        triton.infer(model["id"], tensors(), outputs=[InferRequestedOutput("odds")])


def test_a_vector_is_one_wide_tensor(client, triton, tmp_path):
    name, model, rows = imported(client, tmp_path, "vectors")
    [wanted] = triton.get_model_metadata(name)["inputs"]
    matrix = np.array([[row["features"].get(str(i), 0.0) for i in range(wanted["shape"][1])] for row in rows[:9]])
    scores = triton.infer(name, tensors({"features": matrix})).as_numpy("score")
    assert scores.tolist() == model.predict(rows[:9]).columns()["score"]


def test_one_vs_rest_gives_a_matrix_of_probabilities(client, triton, tmp_path):
    name, model, rows = imported(client, tmp_path, "classes")
    columns = {key: np.array([str(row[key] or "") for row in rows], object) for key in rows[0]}
    result, expected = triton.infer(name, tensors(columns)), model.predict(rows)
    assert result.as_numpy("label").tolist() == [row["label"] for row in expected]
    assert result.as_numpy("probabilities").tolist() == [[*row["probabilities"].values()] for row in expected]


def tensor(name="tenure", **changes):
    return {"name": name, "datatype": "FP64", "shape": [1], "data": [1]} | changes


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({}, "inputs is required"),
        ({"inputs": [tensor("age")]}, "no column 'tenure'"),
        ({"inputs": [tensor(shape=[2])]}, "do not fill [2]"),
        ({"inputs": [tensor(shape=[2**30, 0], data=[])]}, "do not fill"),
        ({"inputs": [tensor(), tensor()]}, "twice"),
        ({"inputs": [tensor(), tensor("plan", shape=[2])]}, "2 rows"),
        ({"inputs": [tensor(datatype="FLOAT")]}, "FP64"),
        ({"inputs": [tensor(data=None, parameters={"binary_data_size": 8})]}, "not in the body"),
        ({"inputs": [tensor(data=["many"]), tensor("plan"), tensor("spend")]}, "'many' is not a number"),
        ({"inputs": [tensor()], "parameters": {"threshold": 2}}, "threshold"),
    ],
)
def test_a_mistake_is_a_400_in_the_protocols_shape(client, model, body, cause):
    response = client.post(f"/v2/models/{model['id']}/infer", json=body)
    assert (response.status_code, list(response.json())) == (400, ["error"])
    assert cause in response.json()["error"]
