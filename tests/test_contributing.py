"""The measure, kernel and format of CONTRIBUTING.md, added in a fresh process before their tables are read."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace


def test_a_measure_a_kernel_and_a_format_take_one_definition_and_one_line(tmp_path):
    from tests.manual import ROOT, fenced

    examples = fenced("CONTRIBUTING.md", "python")
    subprocess.run([sys.executable, "-m", "tests.test_contributing", tmp_path, *examples], cwd=ROOT, check=True)


def add_examples(measure, kernel, reader):
    from measurefit.learn import measures
    from measurefit.learn.mkl import formulas
    from measurefit.tables.formats import FORMATS

    exec(measure, vars(measures.counts))
    measures.MEASURES["jaccard"] = measures.counts.Jaccard
    exec(kernel, vars(formulas))
    formulas.FORMULAS["cauchy"] = formulas.Formula(formulas.cauchy)
    exec(reader, vars(feather := SimpleNamespace()))
    FORMATS["feather"] = feather.FORMAT


def use_examples(folder):
    import numpy as np
    import pytest
    from scipy.spatial.distance import cdist

    from measurefit.learn.mkl.kernels import Kernel, Points
    from measurefit.learn.mkl.pairwise import evaluate
    from measurefit.model.file import read_model, write_model
    from measurefit.report.page import render_report
    from tests.engines import run_onnx
    from tests.problems import Workshop, churn, features_of
    from tests.shipped import records

    X = np.random.default_rng(0).normal(size=(20, 3))
    points = Points(features_of(X).dense, features_of(X).sparse)
    expected = 1 / (1 + 0.5 * cdist(X, X, "sqeuclidean"))
    assert evaluate(Kernel("cauchy", 0, 0.5), points, points) == pytest.approx(expected, abs=1e-5)

    churn(300).to_feather(file := folder / "churn.feather")
    rows, cauchy = records(churn(300)), {"C": 1, "p": 2, "kernels": [{"type": "cauchy"}]}
    for algorithm, params in (("smlm", {}), ("lp_mkl", cauchy), ("lp_mkl", cauchy | {"landmarks": 40})):
        trained = Workshop(folder).train(file, algorithm=algorithm, measure="jaccard", params=params)
        model = read_model(write_model(trained))
        f1, jaccard, auroc = (model.summary.metrics[name] for name in ("f1", "jaccard", "auroc"))
        assert jaccard.value == pytest.approx(f1.value / (2 - f1.value))
        assert auroc.value > 0.7
        assert "positive or flagged" in render_report(model, "name").text
        predictions = list(model.predict(file, explain=10))
        scores = pytest.approx([row["score"] for row in predictions], abs=1e-6)
        assert run_onnx(model, rows)["score"] == scores
        assert [row["typical_score"] + sum(x["contribution"] for x in row["reasons"]) for row in predictions] == scores


if __name__ == "__main__":
    add_examples(*sys.argv[2:])
    use_examples(Path(sys.argv[1]))
