import numpy as np
import pytest

from measurefit.learn.mkl.basis import Expansion
from measurefit.learn.mkl.kernels import Bank, Kernel
from measurefit.learn.mkl.sample_statistics import view_of
from measurefit.training.lp_mkl.to_scorer import scorer_of
from tests.learn.mkl.oracles import MIXED, curved, matrix
from tests.problems import features_of

KERNELS = [*MIXED, Kernel("rbf", 0, 0.2)]
CHOSEN = np.r_[0, 2:25, 28:33]


@pytest.fixture(scope="module")
def scorer_and_truth():
    X, new = curved(150, rare=30)[0], curved(2000, seed=1, rare=30)[0]
    features, alpha = features_of(X, 30), np.random.default_rng(0).normal(size=150)
    bank = Bank([view_of(CHOSEN, features, centred=True, additive=kind) for kind in (False, True)], KERNELS)
    scorer = scorer_of(Expansion.over_support(bank, features, alpha, np.ones(len(KERNELS)), 0.25))
    origin = X.mean(axis=0) * (np.arange(33) < 3)
    return (
        scorer,
        new,
        0.25 + sum(matrix(k, (new - origin)[:, CHOSEN], (X - origin)[:, CHOSEN]) for k in KERNELS) @ alpha,
    )


def test_scores_are_the_kernels_times_alpha(scorer_and_truth):
    scorer, new, expected = scorer_and_truth
    np.testing.assert_allclose(scorer.scores(features_of(new, 30)), expected, atol=1e-4)


def test_renumbered_scores_the_same_from_the_features_used_alone(scorer_and_truth):
    scorer, new, expected = scorer_and_truth
    assert np.array_equal(scorer.features_used(), CHOSEN)
    narrow = features_of(new[:, CHOSEN], len(CHOSEN) - 2)
    np.testing.assert_allclose(scorer.renumbered(CHOSEN, 2).scores(narrow), expected, atol=1e-4)
