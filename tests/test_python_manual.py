from measurefit import load_model
from tests.manual import fenced, run_blocks
from tests.servers import churn_csv


def test_the_python_examples_run_as_written(tmp_path, monkeypatch, capsys):
    (tmp_path / "churn.csv").write_text(churn_csv())
    run_blocks(["measurefit train churn.csv --target churned --out churn.measurefit"], tmp_path)
    monkeypatch.chdir(tmp_path)
    estimator, model_file = fenced("docs/python.md", "python")
    exec(estimator, {})
    assert "worst" in capsys.readouterr().out
    exec(model_file, {})
    label, _, f1 = capsys.readouterr().out.split()
    assert (label, float(f1)) == ("yes", load_model("churn.measurefit").summary.metrics["f1"].value)
