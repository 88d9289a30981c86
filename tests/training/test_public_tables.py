import json

import pytest


def entry_of(folder, name):
    return next(entry for entry in json.loads((folder / "manifest.json").read_text()) if entry["name"] == name)


@pytest.mark.parametrize(
    ("name", "measure", "least"), [("sms_spam", "f1", 0.93), ("adult", "auroc", 0.91), ("asrs_tmc2007", "f1", 0.7)]
)
def test_default_quality_holds(shop, public_data, name, measure, least):
    entry = entry_of(public_data, name)
    summary = shop.train(
        public_data / entry["file"], "label", measure=measure, positive_label=entry["positive"]
    ).summary
    assert summary.metrics[measure].value >= least
    assert (summary.solver.name, summary.solver.converged) == ("newton", True)
