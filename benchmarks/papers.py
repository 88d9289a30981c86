"""The papers' experiments. `python -m benchmarks.papers [TABLE ...]` prints each table and draws its figure."""

import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.convergence import Panels, mkl_panels, smlm_panels
from benchmarks.figures import box_plots, gap_plots
from benchmarks.protocols import OURS, RIVAL, Split, image_splits, intrusion_splits, landing_splits, trial
from benchmarks.rivals import CORES
from benchmarks.service import serve


def trials(splits: Iterable[Split]) -> pd.DataFrame:
    cases = [(split, positive) for split in splits for positive in split.positives]
    with serve(job_slots=CORES, threads=1) as client, threadpool_limits(1), ThreadPoolExecutor(CORES) as pool:
        return pd.DataFrame(row for rows in pool.map(lambda case: trial(client, *case), cases) for row in rows)


def quality_table(splits: Iterable[Split], by: str, figure: str, title: str) -> list[dict]:
    results, table = trials(splits), []
    box_plots(results, by, figure, title)
    for (group, measure), rows in results.groupby([by, "measure"], sort=False):
        models = {model: each.reset_index() for model, each in rows.groupby("model", sort=False)}
        leads = {f"{model.split()[0]} − L2": models[model].value - models[RIVAL].value for model in OURS}
        table.append(
            {by: group, "measure": measure}
            | {model: round(float(each.value.mean()), 3) for model, each in models.items()}
            | {heading: f"{lead.mean():+.3f} ± {lead.sem():.3f}" for heading, lead in leads.items()}
            | {"terms": " / ".join(f"{each.terms.median():.0f}" for each in models.values())}
        )
    return table


def landings() -> list[dict]:
    """In place of the paper's 160 landings: 40 positive and 120 negative rows of each table, in 10 folds, with C and
    the threshold chosen on five inner folds. Exact SMLM is the paper's linear model, and the L2 SVM is Joachims'
    multivariate SVM, with ten values of C; each is trained for the measure that it is tested on, ours through the API.
    Figures are means over the folds, paired differences with their standard errors, and each model's median terms."""
    return quality_table(landing_splits(), "table", "landings", "160 rows: 10 folds")


def intrusions() -> list[dict]:
    """Each of the four classes of kdd99_40k against the rest, in 10 folds: eight train, one chooses C and the
    threshold, and one tests. Repeated rows are dropped first, which leaves 15,511 and keeps a test row's copies out
    of training."""
    return quality_table(intrusion_splits(), "class", "intrusions", "KDD99, each class against the rest: 10 folds")


def images() -> list[dict]:
    """In place of the paper's ImageNet features: 3,000 rows of optdigits, 4,000 of letter and 1,000 of mfeat, each
    class against the rest. Half of the rows train, a quarter choose C and the threshold, and a quarter test. Means
    and standard errors are over the classes."""
    return quality_table(image_splits(), "table", "images", "Images, one class against the rest: all classes")


def gap_table(panels: Panels, figure: str, title: str) -> list[dict]:
    gap_plots(panels, figure, title)
    return [
        {"problem": problem, "solver": solver}
        | {
            f"seconds to {tol}": next((round(s, 3) for s, gap in curve if gap <= tol), "over 2")
            for tol in (0.01, 0.001)
        }
        for problem, curves in panels.items()
        for solver, curve in curves.items()
    ]


def smlm_solvers() -> list[dict]:
    """The paper's FISTA and our Newton solver on 40,000 rows of adult, from the empty model, with the linear basis,
    a penalty of 0.003 and one thread, for at most 2 s. The gap is from the best objective so far to a tight lower
    bound on the optimum. Each solver's time includes what it spends on its own stopping rule."""
    with threadpool_limits(1):
        return gap_table(smlm_panels(), "smlm-gaps", "SMLM on 40,000 rows of adult")


def mkl_solvers() -> list[dict]:
    """The paper's subLBFGS, our Newton solver and SVC in Kloft's loop on 1,500 rows of spambase, with seven Gaussian
    kernels built beforehand, C = 1 and one thread, for at most 2 s. The gap is each solver's own duality gap; SVC's
    problem differs in that its intercept is free."""
    with threadpool_limits(1):
        return gap_table(mkl_panels(), "mkl-gaps", "Lp-MKL on 1,500 rows of spambase, seven kernels")


TABLES = [landings, intrusions, images, smlm_solvers, mkl_solvers]

if __name__ == "__main__":
    for table in TABLES:
        if table.__name__ in sys.argv or len(sys.argv) == 1:
            print(f"\n{table.__name__}\n{pd.DataFrame(table()).to_string(index=False)}", flush=True)
