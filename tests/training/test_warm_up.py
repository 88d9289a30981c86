import subprocess
import sys

SCRIPT = """
import pathlib, sys, tempfile
import numpy as np, pandas as pd
from numba.core.dispatcher import Dispatcher
from measurefit.training.warm_up import warm_up
from tests.problems import Workshop, churn

def loaded():
    ours = [module for name, module in list(sys.modules.items()) if name.startswith("measurefit")]
    loops = {loop for module in ours for loop in vars(module).values() if isinstance(loop, Dispatcher)}
    return {m.__name__ for m in ours} | {f"{loop.__name__}{types}" for loop in loops for types in loop.signatures}

warm_up()
before = loaded()
wide = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 70))).add_prefix("c")
wide["churned"] = wide.sum(axis=1) > 0
with tempfile.TemporaryDirectory() as folder:
    shop = Workshop(pathlib.Path(folder))
    for table in churn(), wide.assign(plan=churn(400).plan):
        for fields in {}, {"measure": "auroc", "shards": 2}, {"params": {"max_columns": 2}}, {"algorithm": "lp_mkl"}:
            shop.train(table, **fields)
print(sorted(loaded() - before))
"""


def test_after_the_warm_up_a_job_imports_and_compiles_nothing_of_ours(request, monkeypatch):
    # As the command does. BLAS threads spin, and would triple the time.
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    run = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, cwd=request.config.rootpath)
    assert run.stdout == "[]\n", run.stderr
