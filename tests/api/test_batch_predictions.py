import io

import numpy as np
import pandas as pd
import pytest

from tests.servers import assert_problem, churn_csv
from tests.workers.jobs import batch_predictions, table, upload


def predicted(server, model_id, content, filename="rows.csv", **options):
    """By the predict call."""
    path, headers = f"/v1/models/{model_id}/predict", {"Accept": "text/csv"}
    answer = server.client.post(path, files={"file": (filename, content)}, params=options, headers=headers)
    return pd.read_csv(io.BytesIO(answer.raise_for_status().content))


def submit(server, model_id, dataset, headers=None, **options):
    path, request = f"/v1/models/{model_id}/batch-predictions", {"dataset_id": dataset["id"], **options}
    return server.client.post(path, json=request, headers={"Prefer": "wait=60", **(headers or {})})


def stored_files(server, job):
    return list(server.data_dir.glob(f"storage/predictions/{job['id']}*"))


@pytest.mark.parametrize("format", ["csv", "parquet"])
@pytest.mark.parametrize("options", [{}, {"threshold": 0.9}, {"top_k": 0}, {"top_k": 70_001}, {"top_k": 10**9}])
def test_a_table_of_several_spans_is_scored_as_predict_scores_it(server, model, many_rows, options, format):
    """Its rows repeat, so the k-th score is shared by rows of every span."""
    content, dataset = many_rows
    found = batch_predictions(server, model["id"], dataset, format, **options)
    pd.testing.assert_frame_equal(found, predicted(server, model["id"], content, **options), rtol=1e-12)


def test_a_table_of_several_spans_gets_the_warnings_of_one_call(server, client, model):
    """It is sorted, so that each span by itself would be far from the budget and from training."""
    point = client.post(f"/v1/models/{model['id']}/operating-points", json={"alert_rate": 0.1}).json()
    usual = pd.read_csv(io.StringIO(churn_csv(150_000, seed=3))).sort_values("tenure", ignore_index=True)
    odd = usual.assign(tenure=usual.tenure // 6)
    odd.loc[[0, 149_999], ["tenure", "plan"]] = [[-999, "new"], [9_999_999, "newer"]]
    for frame, codes in ((usual, set()), (odd, {"out_of_range", "unseen_category", "drift", "off_budget"})):
        warnings = submit(server, point["id"], upload(server, frame)).json()["result"]["warnings"]
        assert {warning["code"] for warning in warnings} == codes
    one_call = client.post(f"/v1/models/{point['id']}/predict", files={"file": ("t.parquet", odd.to_parquet())})
    assert one_call.json()["warnings"] == warnings


@pytest.fixture(scope="module")
def many_rows(server):
    header, _, rows = churn_csv(1000, seed=1).partition("\n")
    content = f"{header}\n{rows * 140}"
    return content, server.upload(content)


def test_reasons_and_one_vs_rest_probabilities_are_those_of_predict(server):
    frame = table(400, classes=3)
    dataset = upload(server, frame)
    model = server.train(dataset, params={"C": 1})
    expected = predicted(server, model["id"], frame.to_parquet(), "rows.parquet", explain=2)
    pd.testing.assert_frame_equal(batch_predictions(server, model["id"], dataset, "csv", explain=2), expected)
    assert_problem(submit(server, model["id"], dataset, top_k=3), 422, "positive class")


def test_ids_keep_their_type_and_a_spreadsheet_runs_none(server):
    frame = pd.read_csv(io.StringIO(churn_csv())).assign(customer=np.arange(300) - 5)
    model = server.train(upload(server, frame), id_column="customer")

    def ids(rows, format):
        return batch_predictions(server, model["id"], upload(server, rows), format)["id"].tolist()

    assert ids(frame, "parquet") == ids(frame, "csv") == frame.customer.tolist()
    worded = frame.head(4).assign(customer=["=1+1", "007", '-a,"b"', "@x"])
    assert ids(worded, "parquet") == worded.customer.tolist()
    assert ids(worded, "csv") == ["'=1+1", "007", '\'-a,"b"', "'@x"]
    plain = frame.head(4).assign(customer=["+4915112345678", "+", "-5", "x"])
    in_one_call = predicted(server, model["id"], plain.to_parquet(), "rows.parquet")["id"].tolist()
    assert ids(plain, "csv") == in_one_call == plain.customer.tolist()
    assert "id" not in batch_predictions(server, model["id"], upload(server, frame.drop(columns="customer")))


def test_a_request_that_would_fail_is_refused_at_once(server, model, dataset):
    assert_problem(submit(server, model["id"], server.upload("a,b\n1,2\n")), 422, "tenure")
    assert_problem(submit(server, model["id"], dataset, top_k=1, threshold=0.5), 422, "not both")
    assert_problem(submit(server, "mod_absent", dataset), 404)
    assert_problem(server.client.get(f"/v1/jobs/{model['job_id']}/predictions"), 404, "trains a model")


def test_a_key_makes_one_job_which_names_its_model_and_reports_warnings(server):
    frame = table(400)
    model = server.train(upload(server, frame), params={"C": 100})
    dataset, key = upload(server, frame.assign(plan="unheard of")), {"Idempotency-Key": "score once"}
    first, second = (submit(server, model["id"], dataset, key).json() for _ in range(2))
    assert first == second
    assert (first["kind"], first["model_id"], first["result"]["rows"]) == ("batch_prediction", model["id"], 400)
    assert [warning["column"] for warning in first["result"]["warnings"]] == ["plan"]


@pytest.mark.parametrize("path", ["/v1/models/{model}", "/v1/datasets/{dataset}", "/v1/jobs/{job}/predictions"])
def test_predictions_are_deleted_with_their_model_or_dataset_or_alone(server, path):
    dataset = server.upload(churn_csv())
    model = server.train(dataset)
    job = submit(server, model["id"], dataset).json()
    assert stored_files(server, job)
    assert server.client.delete(path.format(model=model["id"], dataset=dataset["id"], job=job["id"])).status_code == 204
    assert_problem(server.client.get(job["result"]["csv"]), 404, "deleted")
    assert not stored_files(server, job)
