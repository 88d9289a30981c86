"""A row gets one score and one id as JSON, in a file and in a stored dataset."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from tests.workers.jobs import batch_predictions


def customers():
    random = np.random.default_rng(0)
    years, weights = random.integers(40, 99, 200), random.integers(50, 99, 200)
    return [
        {
            "invoice": {7: "C536007", 8: "12E3", 9: "007"}.get(n, str(536000 + n)),
            "person": {"born": f"03/15/{year}", "weight": f"{weight} kg"},
            "churned": [["False", "True"], [0, 1]][n % 2][int(year + weight > 145)],
        }
        for n, (year, weight) in enumerate(zip(years.tolist(), weights.tolist(), strict=True))
    ]


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_nested_rows_with_odd_ids_score_alike_by_every_route(server, format):
    rows = customers()
    dataset = server.upload(json.dumps(rows), "rows.json", types="invoice:number")
    model = server.train(server.upload(json.dumps(rows), "rows.json"), id_column="invoice")
    assert model["classes"] == [False, True]
    expected = pd.DataFrame(server.predict(model["id"], rows)["predictions"])
    assert expected["id"].tolist() == [row["invoice"] for row in rows]
    flat = io.BytesIO(pd.json_normalize(rows).to_csv(index=False).encode())
    answer = server.client.post(f"/v1/models/{model['id']}/predict", files={"file": ("rows.csv", flat)}).json()
    for found in (pd.DataFrame(answer["predictions"]), batch_predictions(server, model["id"], dataset, format)):
        assert found["id"].tolist() == expected["id"].tolist()
        np.testing.assert_allclose(found["score"], expected["score"], rtol=1e-12)
