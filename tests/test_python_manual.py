from measurefit import load_model
from tests.manual import fenced, run_blocks


def test_the_command_line_and_python_examples_run_as_written(tmp_path, monkeypatch, capsys):
    run_blocks(fenced("docs/cli.md"), tmp_path)
    assert (tmp_path / "to-call.csv").read_text().count("yes,") == 20
    monkeypatch.chdir(tmp_path)
    estimator, model_file = fenced("docs/python.md", "python")
    exec(estimator, {})
    assert "worst" in capsys.readouterr().out
    exec(model_file, {})
    label, _, f1 = capsys.readouterr().out.split()
    assert (label, float(f1)) == ("yes", load_model("churn.measurefit").summary.metrics["f1"].value)
