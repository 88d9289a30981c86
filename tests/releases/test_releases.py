"""What each release stored opens, whole, in today's code. A released folder here is never written again."""

import sqlite3
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np
import psycopg
import pytest

from measurefit import load_model
from tests.engines import run_onnx, run_sql
from tests.releases.calls import answer, assert_repeats
from tests.releases.dumps import read_json, restore
from tests.releases.shapes import may_be_added, shapes, versions
from tests.servers import Server, postgres_database

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/answers.json.gz"))
REMEDIES = {
    "dataset": "Raise FORMAT_VERSION in tables/dataset/stored.py, and go on reading the earlier one.",
    "model": "Raise VERSION in model/file.py, and upgrade the earlier one in model/upgrade.py.",
    "database": "Add a revision to migrations/versions.",
}


@pytest.fixture(scope="module", params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def recorded(release):
    return read_json(release / "answers.json.gz")


@pytest.fixture(scope="module")
def models(release, recorded):
    return {name: load_model(release / "models" / f"{each['id']}.zip") for name, each in recorded["models"].items()}


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def server(request, release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    with ExitStack() as stack:
        url = stack.enter_context(postgres_database()) if request.param == "postgres" else ""
        restore(release, folder / "data", url)
        yield stack.enter_context(Server(folder, database_url=url))


def test_the_first_release_is_kept():
    assert "0.1.0" in [folder.name for folder in RELEASES]


@pytest.mark.parametrize("kind", REMEDIES)
def test_a_stored_shape_changes_only_with_its_version(release, kind):
    then = read_json(release / "shapes.json.gz")
    before, now = set(then["shapes"][kind]), set(shapes()[kind])
    changes = [f"- {line}" for line in before - now]
    changes += [f"+ {line}" for line in now - before if not may_be_added(line)]
    assert not changes or versions()[kind] != then["versions"][kind], "\n".join([*sorted(changes), REMEDIES[kind]])


def test_records_reports_and_predictions_are_as_they_were(server, recorded):
    for call, expected in recorded["calls"]:
        assert expected, call["url"]
        assert_repeats(answer(server.client, call), expected, call["url"])


def test_the_lists_hold_every_row_in_its_order(server, release):
    rows = read_json(release / "rows.json.gz")
    for table in ("datasets", "jobs", "models", "aliases"):
        listed = [item.get("id") or item["name"] for item in server.client.get(f"/v1/{table}").json()["items"]]
        assert listed[::-1][: len(rows[table])] == [row["id"] for row in rows[table]]


def test_a_job_that_was_queued_trains_on_the_stored_dataset(server, recorded, models):
    job = server.job({"id": recorded["queued_job"]}, wait=100)
    assert job["status"] == "succeeded", job
    new, old = server.client.get(f"/v1/models/{job['model_id']}").json(), models["smlm pairs"].summary
    assert (new["rows"], new["classes"]) == (old.rows, old.classes)
    assert new["metrics"]["auroc"]["value"] > old.metrics["auroc"].low > 0.5


def test_an_exported_model_can_be_imported(server, recorded):
    for model in recorded["models"].values():
        file = server.client.get(f"/v1/models/{model['id']}/export?training_rows=true").content
        again = server.client.post("/v1/models/import", files={"file": file}).json()
        assert_repeats(server.predict(again["id"], model["rows"])["predictions"], model["predictions"], model["id"])


def test_model_files_predict_as_they_did(recorded, models):
    for name, each in recorded["models"].items():
        assert_repeats(list(models[name].predict(each["rows"])), each["predictions"], name)


def with_iso_date(row):
    """The training file wrote the day first, and exports take dates in their own type."""
    return row | {"joined": "-".join(reversed(row["joined"].split("/")))} if row.get("joined") else row


@pytest.fixture(params=["onnx", "sqlite", "postgres"])
def engine(request):
    if request.param == "onnx":
        yield run_onnx
    elif request.param == "sqlite":
        with closing(sqlite3.connect(":memory:")) as connection:
            yield partial(run_sql, connection, "sqlite")
    else:
        with postgres_database() as url, psycopg.connect(url, autocommit=True) as connection:
            yield partial(run_sql, connection, "postgres")


def test_exports_predict_as_the_models_did(recorded, models, engine):
    for name, each in recorded["models"].items():
        model = models[name]
        if engine is not run_onnx and (model.summary.algorithm != "smlm" or model.encoder.texts):
            continue
        result = engine(model, [with_iso_date(row) for row in each["rows"]])
        for row, expected in enumerate(each["predictions"]):
            numbers = {f"probability_{label}": x for label, x in expected.get("probabilities", {}).items()}
            wanted = numbers | {key: expected[key] for key in ("label", "probability", "score") if key in expected}
            assert_repeats({key: values[row] for key, values in result.items()}, wanted, name)


def test_the_models_have_every_part_that_a_file_can_hold(models):
    for algorithm in ("smlm", "lp_mkl"):
        own = [model for model in models.values() if model.summary.algorithm == algorithm]
        for part in ("flags", "categories", "texts", "vectors"):
            assert any(getattr(model.encoder, part) for model in own), (algorithm, part)
        assert {"value", "month"} <= {each.kind for model in own for each in model.encoder.numbers.quantities}
        assert {len(model.heads) for model in own} == {1, 3}
    assert any(term.other_column for term in models["smlm pairs"].summary.terms)
    assert models["smlm classes"].held_out.units is not None
    assert models["smlm in time"].held_out.served is not None
    exact, landmarks = (models[f"lp_mkl {form}"].heads[0].scorer for form in ("exact", "landmarks"))
    assert {curve.kind for support in exact.supports for curve in support.curves} >= {"rbf", "poly"}
    assert np.any(exact.slopes.weights)
    assert np.any(exact.bumps.weights)
    assert 0 < len(landmarks.supports[0].sparse) <= 12 < len(exact.supports[0].sparse)
