"""Tables to train on, and what it means for two models to be the same."""

import io

import numpy as np
import pandas as pd


def table(rows, numbers=5, classes=2, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, numbers)).round(3)).add_prefix("x")
    frame["plan"] = random.choice([f"plan {index}" for index in range(20)], rows)
    latent = frame.x0 + frame.x1 * frame.x2 + (frame.plan < "plan 13") + random.normal(0, 0.7, rows)
    frame["churned"] = np.searchsorted([1.2, 2.0][: classes - 1], latent)
    return frame


def upload(server, frame):
    return server.upload(frame.to_parquet(), "table.parquet")


def scores(server, model_id, frame):
    answer = server.client.post(
        f"/v1/models/{model_id}/predict",
        files={"file": ("rows.parquet", frame.head(300).to_parquet())},
        headers={"Accept": "text/csv"},
    )
    return pd.read_csv(io.BytesIO(answer.raise_for_status().content)).to_numpy(float)


def outcome(server, model_id, frame):
    """The scores, probabilities and labels of some rows, and the held-out metrics."""
    metrics = server.client.get(f"/v1/models/{model_id}").json()["metrics"]
    return np.append(scores(server, model_id, frame), [metric["value"] for metric in metrics.values()])


def assert_same(found, expected):
    assert np.ptp(expected) > 0
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)


def batch_predictions(server, model_id, dataset, format="parquet", **rule):
    request, wait = {"dataset_id": dataset["id"], **rule}, {"Prefer": "wait=100"}
    job = server.client.post(f"/v1/models/{model_id}/batch-predictions", json=request, headers=wait).json()
    assert job["status"] == "succeeded", job
    content = io.BytesIO(server.client.get(job["result"][format]).raise_for_status().content)
    return pd.read_parquet(content) if format == "parquet" else pd.read_csv(content)
