import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from sklearn.preprocessing import scale

from measurefit import LpMKLClassifier
from measurefit.learn.executor import Monitor
from measurefit.limits import Limits
from measurefit.model.file import read_model, write_model
from measurefit.problems import InputError
from measurefit.specification.lp_mkl_params import LpMklParams
from measurefit.training.pipeline import train
from measurefit.training.problem import Tables, check_request
from measurefit.training.request import TrainingRequest
from measurefit.training.sharding import local_executor
from tests.learn.mkl.oracles import conic_optimum, curved
from tests.problems import churn, codes


def rings(rows, noise=0.0, seed=0):
    """No line separates the classes."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 4)).round(4), columns=list("abcd"))
    return frame.assign(churned=frame.a**2 + frame.b**2 + noise * random.normal(size=rows) > 2)


def job(shop, frame, memory=2**31, threads=1, shards=None, **params):
    tables = Tables(shop.table(frame))
    request = TrainingRequest(target="churned", algorithm="lp_mkl", params=params, shards=shards)
    executor = local_executor(tables, shop.folder / f"shards{shop.count}", threads)
    return train(request, tables, Limits(max_kernel_bytes=memory), Monitor(), executor)


def scores(model, frame):
    return np.array(model.predict(frame).scores).ravel()


PATHS = {
    "newton": ({"rows": 400}, {}),
    "working_set": ({"rows": 2500}, {"memory": 2**25, "shards": 2}),
    "landmarks": ({"rows": 2500, "noise": 1}, {"memory": 2**22, "shards": 2}),
}


@pytest.mark.parametrize("path", PATHS)
def test_each_path_learns_a_curve_and_its_params_and_file_give_the_model_again(shop, path):
    (table, setting), new = PATHS[path], rings(500, seed=1)
    model = job(shop, rings(**table), **setting)
    assert (model.summary.solver.name, model.summary.solver.converged) == (path, True)
    assert roc_auc_score(new.churned, scores(model, new)) > 0.98
    assert sum(kernel.weight**2 for kernel in model.summary.kernels) == pytest.approx(1)
    assert sum(kernel.share for kernel in model.summary.kernels) == pytest.approx(1)
    assert np.array_equal(scores(read_model(write_model(model)), new), scores(model, new))
    assert scores(model, new[7:8]) == pytest.approx(scores(model, new)[7], abs=1e-9)
    again = job(shop, rings(**table), **setting, **model.summary.params).summary
    assert again.params == model.summary.params
    assert again.solver.objective == pytest.approx(model.summary.solver.objective, rel=2e-3)


@pytest.mark.parametrize(("shards", "params"), [(1, {}), (1, {"landmarks": 32}), (2, {"landmarks": 32})])
def test_a_tuned_models_params_give_the_same_scores_to_the_bit(shop, shards, params):
    frame = rings(300, noise=1)
    model = job(shop, frame, shards=shards, C=[0.01, 0.3, 9], **params)
    assert np.array_equal(scores(job(shop, frame, shards=shards, **model.summary.params), frame), scores(model, frame))


def test_a_noisy_table_whose_kernels_fit_can_end_with_a_smoothed_hinge(shop):
    model, new = job(shop, rings(2000, noise=5)), rings(500, seed=1)
    assert (model.summary.solver.name, model.summary.params["solver"]) == ("landmarks", "smoothed")
    assert roc_auc_score(new.churned, scores(model, new)) > 0.93


def test_a_few_rows_are_not_cut_into_many_shards(shop):
    frame = rings(120)
    many, one = (scores(job(shop, frame, shards=shards, C=1, landmarks=16), frame) for shards in (200, 1))
    assert np.array_equal(many, one)


def test_fewer_landmarks_stand_in_for_those_that_there_is_no_time_to_build(shop):
    model = shop.train(rings(400), algorithm="lp_mkl", params={"landmarks": 400}, monitor=Monitor(deadline=0))
    assert model.summary.params["landmarks"] == 64
    assert "time_limit" in codes(model)


@pytest.mark.parametrize("params", [{}, {"landmarks": 32, "solver": "smoothed"}])
def test_threads_do_not_change_a_bit(shop, params):
    frame = churn(500)
    one, two = (scores(job(shop, frame, threads=threads, **params), frame) for threads in (1, 2))
    assert np.array_equal(one, two)


@pytest.mark.parametrize("solver", ["newton", "sublbfgs"])
def test_fixed_params_solve_the_papers_problem_on_standardised_columns(solver):
    X, y = curved(45, rare=0)
    X, Z = X * [1, 50, 0.01] + [0, 1e4, 3], scale(X)
    kernels = [{"type": "rbf", "gamma": 0.4, "columns": [0, 1]}, {"type": "poly"}, {"type": "linear", "columns": [2]}]
    model = LpMKLClassifier(C=6, lambda_=3, p=1.5, kernels=kernels, solver=solver, shards=3, positive_label=1).fit(X, y)
    raw = [rbf_kernel(Z[:, :2], gamma=0.4), polynomial_kernel(Z), np.outer(Z[:, 2], Z[:, 2])]
    costs = 2 * len(y) / (2 * np.bincount(y)[y])
    objective, theta = conic_optimum([K / (K.diagonal().mean() - K.mean()) for K in raw], 2.0 * y - 1, costs, 1.5)
    assert model.summary_.solver.name == solver
    assert model.summary_.solver.objective == pytest.approx(3 * objective, rel=1.1e-3)
    assert [kernel.weight for kernel in model.summary_.kernels] == pytest.approx(theta, abs=0.03)


def test_a_view_of_noise_gets_the_least_weight_and_an_unnamed_column_is_not_needed(shop):
    kernels = [{"type": "rbf", "columns": ["a", "b"], "name": "ring"}, {"type": "rbf", "columns": ["c"]}]
    summary = job(shop, rings(300), kernels=kernels).summary
    ring, noise = summary.kernels
    assert (summary.params["p"], ring.name, noise.name, summary.columns_used) == (4 / 3, "ring", "rbf", ["a", "b", "c"])
    assert noise.weight < 0.1 * ring.weight
    assert ring.share > 0.99


def test_each_class_learns_its_own_weights(shop):
    frame = rings(300)
    frame["churned"] = np.where(frame.a.abs() > 1.2, "wide", np.where(frame.b > 0, "up", "down"))
    per_class = job(shop, frame, kernels=[{"type": "rbf", "columns": [name]} for name in "ab"]).summary.per_class
    assert per_class["wide"].kernels[1].weight < 0.2 < per_class["up"].kernels[1].weight


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        ({"type": "linear", "columns": ["flat"]}, "left out"),
        ({"type": "rbf", "gamma": 1e-20}, "same for every pair"),
        ({"type": "rbf", "gamma": 1e12}, "gamma is too large"),
        ({"type": "poly", "gamma": 1e9, "degree": 9}, "too large"),
    ],
)
def test_a_degenerate_kernel_is_dropped_by_name(shop, kernel, cause):
    frame, bad = rings(80).assign(flat=1), kernel | {"name": "dud"}
    summary = job(shop, frame, C=1, kernels=[bad, {"type": "rbf"}]).summary
    [message] = [notice.message for notice in summary.warnings if notice.code == "kernel_dropped"]
    assert "'dud'" in message
    assert cause in message
    assert [(each.name, each.weight) for each in summary.kernels] == [("rbf", 1)]
    tables, request = Tables(shop.table(frame)), partial(TrainingRequest, target="churned", algorithm="lp_mkl")
    check_request(request(params={"kernels": [bad, {"type": "rbf", "gamma": 1}]}), tables, Limits())
    with pytest.raises(InputError, match="'dud'"):
        check_request(request(params={"kernels": [bad]}), tables, Limits())


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"kernels": [{"type": "poly", "coef0": -1, "name": "bent"}]}, "'bent' is not positive semidefinite"),
        ({"kernels": [{"type": "rbf", "gamma": -1}]}, "rbf kernel is not positive semidefinite"),
        ({"kernels": [{"type": "linear", "gamma": 1}]}, "takes no gamma"),
        ({"kernels": [{"type": "rbf", "name": "k"}, {"type": "linear", "name": "k"}]}, "2 kernels are named 'k'"),
        ({"p": 1}, "greater than 1"),
        ({"solver": "sublbfgs", "landmarks": 9}, "needs whole kernels"),
    ],
)
def test_a_request_that_cannot_work_is_refused_before_training(params, message):
    with pytest.raises(ValidationError, match=message):
        LpMklParams.model_validate(params)


@pytest.mark.parametrize(("C", "landmarks"), [(1e-100, None), (1e12, None), (1e100, None), (1e-100, 16)])
def test_an_extreme_cost_gives_finite_scores(shop, C, landmarks):
    frame = rings(60, noise=1)
    model = job(shop, pd.concat([frame, frame[:3].assign(churned=~frame.churned)]), C=C, landmarks=landmarks)
    assert np.isfinite(scores(model, frame.assign(d=1e300))).all()


def test_sublbfgs_past_the_memory_says_that_another_solver_ran(shop):
    model = job(shop, rings(300), memory=2**20, C=1, solver="sublbfgs")
    assert model.summary.solver.name != "sublbfgs"
    assert "solver_changed" in codes(model)


@pytest.mark.parametrize("landmarks", [None, 40])
def test_a_million_sparse_features_train_and_score(shop, landmarks):
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, 200)
    words = [sorted({1 + 30 * y + random.integers(30), *random.integers(100, 10**6, 3)}) for y in labels]
    text = "".join(f"{y} {' '.join(f'{word}:1' for word in row)}\n" for y, row in zip(labels, words, strict=True))
    model = shop.train(text, "label", suffix="svm", algorithm="lp_mkl", params={"C": 1, "landmarks": landmarks})
    assert model.summary.metrics["auroc"].value > 0.9
    assert len(write_model(model)) < 200_000


def test_a_scorer_whose_arrays_do_not_fit_together_is_refused(shop):
    scorer = job(shop, churn(100), C=1).heads[0].scorer
    [support] = scorer.supports
    for part, change in [
        (support, {"dense": support.dense[:, 1:]}),
        (support, {"origin": support.origin * np.nan}),
        (support, {"dense_features": support.dense_features[::-1]}),
        (scorer.bumps, {"knots": scorer.bumps.knots[1:]}),
        (scorer.slopes, {"features": -scorer.slopes.features}),
    ]:
        with pytest.raises(ValueError, match="damaged"):
            replace(part, **change)


def test_the_scorer_imports_no_solver():
    script = "import sys, measurefit.model.scorers.kernel; print({'numba', 'scipy', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
