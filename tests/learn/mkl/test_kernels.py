from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from measurefit.learn.mkl.basis import Expansion
from measurefit.learn.mkl.building import BuildBudget, BuildUnfinished, SharedBuild
from measurefit.learn.mkl.distinct import fingerprints
from measurefit.learn.mkl.grams import Grams, Matrices
from measurefit.learn.mkl.kernels import Kernel
from measurefit.learn.mkl.norms import dual_curvature, dual_weights
from measurefit.learn.mkl.nystrom import FeatureMap
from measurefit.learn.mkl.sample_statistics import median_squared_distance, moments, view_of
from tests.learn.mkl.oracles import MIXED, bank_over, curved, matrix
from tests.problems import features_of


def test_products_among_some_rows_match_scikit_learns_kernels():
    X, _ = curved(300)
    features, rows = features_of(X, 20), np.r_[5:140, 200:203, 299]
    bank, alpha = bank_over(features), np.random.default_rng(0).normal(size=len(rows))
    assert len(bank.families) == len(MIXED) - 1
    expected = [matrix(kernel, X[rows], X[rows]) @ alpha for kernel in MIXED]
    np.testing.assert_allclose(
        Grams.among(Matrices(bank, features), rows, BuildBudget()).products(alpha), expected, atol=1e-4
    )


@pytest.mark.parametrize("width", [1, 8, 19])
def test_kernels_that_share_exponentials_or_have_no_matrix_match_scikit_learns(width):
    X = np.random.default_rng(0).normal(size=(1100, width)).astype(np.float32).astype(float)
    kernels = [Kernel("additive", 1, 8.0), Kernel("linear", 0, scale=0.3), Kernel("additive", 1, 0.5), MIXED[0]]
    found = Grams.of(bank_over(features_of(X), kernels), features_of(X)).products(np.r_[1.0, -2.0, np.zeros(1098)])
    np.testing.assert_allclose(found, [matrix(kernel, X, X[:2]) @ [1, -2] for kernel in kernels], atol=1e-5)


def test_a_row_has_the_same_bits_whichever_thread_computes_it_with_whichever_others():
    random = np.random.default_rng(0)
    features = features_of(np.hstack([random.normal(size=(1100, 18)), curved(1100)[0]]), 20)
    shared, alone = (Grams.of(bank_over(features), features) for _ in range(2))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(shared.stored, [random.permutation(1100)[:size] for size in (1, 67, 700, 1100, 1100)]))
    found, expected = (grams.matrices.values[:, grams.stored(grams.rows)] for grams in (shared, alone))
    assert np.array_equal(found, expected)


def test_a_build_stops_when_its_allowance_is_spent_and_can_go_on():
    built = []
    build = SharedBuild(5, 2, lambda *block: built.append(block))
    with pytest.raises(BuildUnfinished):
        build.finish(BuildBudget(0))
    assert built == [(0, 2)]
    build.finish(BuildBudget())
    assert built == [(0, 2), (2, 4), (4, 5)]


def test_a_view_reads_only_its_own_features():
    X, _ = curved(200, rare=40)
    chosen = np.r_[1, 3:9, 12:40]
    points = view_of(chosen, features_of(X, 40), centred=True, additive=False).points(features_of(X, 40))
    distances = pdist(X[:, chosen], "sqeuclidean")
    assert median_squared_distance(points) == pytest.approx(np.median(distances[distances > 1e-4]), rel=1e-3)


def test_an_expansion_scores_new_rows_as_the_kernels_do_even_far_from_the_support():
    X, new = curved(200)[0], 2 * curved(50, seed=1)[0]
    alpha, theta = np.random.default_rng(0).normal(size=200), np.linspace(0.1, 1, len(MIXED))
    expansion = Expansion.over_support(bank_over(features_of(X, 20)), features_of(X, 20), alpha, theta, 0.5)
    expected = [share * matrix(kernel, new, X) @ alpha for kernel, share in zip(MIXED, theta, strict=True)]
    np.testing.assert_allclose(expansion.kernel_scores(features_of(new, 20)), expected, atol=1e-4)


@pytest.mark.parametrize(("rows", "tolerance"), [(150, 1e-5), (1200, 1e-2)])
def test_variance_is_the_mean_diagonal_less_the_mean_entry(rows, tolerance):
    X, _ = curved(rows, rare=2)
    bank = bank_over(features := features_of(X, 2))
    expected = [(K.diagonal().mean() - K.mean()) / k.scale for k in MIXED for K in [matrix(k, X, X)]]
    assert [each.variance for each in moments(bank, bank.points(features))] == pytest.approx(expected, rel=tolerance)


@pytest.mark.parametrize("kernel", MIXED)
def test_features_with_every_row_as_a_landmark_give_the_kernel(kernel):
    X, _ = curved(120)
    features = features_of(X, 20)
    mapping = FeatureMap.of(bank_over(features, [kernel]), features, 120, BuildBudget(), centred=False)
    dense, sparse, squares = mapping.mapped(features, BuildBudget())
    explicit = np.hstack([dense[:, :-1], sparse.matrix().toarray()])
    np.testing.assert_allclose(explicit @ explicit.T, matrix(kernel, X, X), atol=0.03 if kernel.view else 2e-3)
    np.testing.assert_allclose(squares[:, 0], (explicit**2).sum(axis=1), rtol=1e-4)


def test_a_huge_gamma_gives_the_identity_and_no_nan():
    features = features_of(curved(30)[0], 20)
    grams = Grams.of(bank_over(features, [Kernel("rbf", 0, 1e30)]), features)
    np.testing.assert_allclose(grams.mixed(np.ones(1), 0.0), np.eye(30), atol=1e-15)


def test_only_equal_rows_share_a_fingerprint():
    X = np.random.default_rng(0).integers(0, 2, (2000, 8)).astype(float)
    prints, kinds = fingerprints(features_of(X, 5)), X @ 2 ** np.arange(8)
    assert np.array_equal(prints[:, None] == prints, kinds[:, None] == kinds)


@pytest.mark.parametrize("q", [4 / 3, 2, 11])
def test_weights_and_curvature_are_the_derivatives_of_the_norm(q):
    u, steps = np.array([3.0, 2.5, 0.4]), 1e-6 * np.eye(3)
    slope = [(np.linalg.norm(u + h, q) - np.linalg.norm(u - h, q)) / 2e-6 for h in steps]
    bend = [(dual_weights(u + h, q) - dual_weights(u - h, q)) / 2e-6 for h in steps]
    np.testing.assert_allclose(dual_weights(u, q), slope, atol=1e-7)
    np.testing.assert_allclose(dual_curvature(u, q), bend, atol=1e-7)
