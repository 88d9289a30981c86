import pytest

from tests.servers import eventually
from tests.workers.jobs import assert_same, batch_predictions, outcome, table, upload

HOLDOUT = {"validation": {"method": "holdout"}}
SOLVERS = {
    "smlm newton, tuned": {},
    "smlm auroc": {"measure": "auroc", "params": {"C": 10, "tol": 0.05}, **HOLDOUT},
    "smlm continuation": {
        "measure": "auroc",
        "params": {"C": 30, "smoothing": 0, "basis": "linear", "tol": 0.2},
        **HOLDOUT,
    },
    "smlm fista": {"params": {"C": 0.3, "solver": "fista", "basis": "linear", "tol": 0.5}, **HOLDOUT},
    "smlm cutting plane": {"params": {"C": 0.3, "smoothing": 0, "basis": "linear", "tol": 0.2}, **HOLDOUT},
    "lp_mkl newton": {"algorithm": "lp_mkl", "params": {"C": [0.1, 1], "p": 2}, **HOLDOUT},
    "lp_mkl sublbfgs": {"algorithm": "lp_mkl", "params": {"C": 1, "p": 2, "solver": "sublbfgs", "tol": 0.1}, **HOLDOUT},
    "lp_mkl landmarks": {"algorithm": "lp_mkl", "params": {"C": 1, "p": 2, "landmarks": 16}, **HOLDOUT},
    "lp_mkl smoothed": {"algorithm": "lp_mkl", "params": {"C": 1, "solver": "smoothed", "landmarks": 16}, **HOLDOUT},
}


def assert_matches_embedded(cluster, embedded, frame, **fields):
    found, expected = (
        outcome(server, server.train(upload(server, frame), **fields)["id"], frame)
        for server in (cluster.api, embedded)
    )
    assert_same(found, expected)


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize("solver", SOLVERS)
def test_every_solver_gives_the_embedded_model(cluster, embedded, solver, shards):
    assert_matches_embedded(cluster, embedded, table(400), shards=shards, **SOLVERS[solver])


@pytest.mark.parametrize("shards", [1, 2])
def test_a_model_for_each_class_is_the_embedded_one(cluster, embedded, shards):
    assert_matches_embedded(cluster, embedded, table(400, classes=3), shards=shards, params={"C": 1})


def test_workers_encode_a_large_table_from_storage_and_keep_nothing(cluster, embedded):
    assert_matches_embedded(cluster, embedded, table(45_000, numbers=100), shards=3, params={"C": 0.01}, **HOLDOUT)
    eventually(lambda: not cluster.leftovers())


@pytest.mark.parametrize("rule", [{}, {"top_k": 1000}])
def test_batch_predictions_over_many_spans_are_the_embedded_ones(cluster, embedded, rule):
    def predictions(server):
        model = server.train(upload(server, table(400)))
        return batch_predictions(server, model["id"], upload(server, table(300_000, seed=1)), **rule).to_numpy(float)

    assert_same(predictions(cluster.api), predictions(embedded))
    eventually(lambda: not cluster.leftovers())
