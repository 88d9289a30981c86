"""The synthetic tables and the jobs that a release's fixtures are made from."""

import numpy as np
import pandas as pd

KERNELS = [{"type": "rbf"}, {"type": "poly", "degree": 2}, {"type": "linear"}, {"type": "additive"}]
NOT_FEATURES = ["customer", "shop", "churned", "tier"]


def customers(rows, seed):
    """Every kind of column matters, and `tenure` and `spend` matter together."""
    random = np.random.default_rng(seed)
    joined = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 1400, rows), "D")
    frame = pd.DataFrame(
        {
            "customer": [f"c{seed}-{number}" for number in range(rows)],
            "shop": [f"s{number}" for number in random.integers(0, 40, rows)],
            "tenure": random.integers(1, 72, rows),
            "spend": np.where(random.random(rows) < 0.1, np.nan, random.uniform(0, 100, rows).round(2)),
            "plan": random.choice(["basic", "plus", "Café", None], rows),
            "paper": random.choice(["yes", "no"], rows),
            "zip": random.choice(["00501", "02134", "90210"], rows),
            "joined": np.where(random.random(rows) < 0.05, None, joined.strftime("%d/%m/%Y")),
            "note": [
                " ".join(random.choice(["Refund", "thanks", "late", "2024", "straße", "$"], 4)) for _ in range(rows)
            ],
        }
    )
    signal = (
        8.0 * ((frame.tenure < 36) == (frame.spend > 50))
        + 3.0 * frame.spend.isna()
        + 2.0 * (frame.plan == "basic")
        + 2.0 * (frame.paper == "yes")
        + 2.0 * (frame.zip == "00501")
        + 3.0 * (joined.month > 6)
        + 3.0 * frame.note.str.contains("Refund")
        + random.normal(0, 0.5, rows)
    )
    return frame.assign(churned=pd.qcut(signal, [0, 0.6, 1], ["no", "yes"]), tier=pd.qcut(signal, 3, [1, 2, 3]))


def vectors(rows, seed):
    random = np.random.default_rng(seed)
    X = (random.normal(size=(rows, 12)) * (random.random((rows, 12)) < np.geomspace(0.9, 0.03, 12))).round(2)
    return [{str(index + 1): float(row[index]) for index in np.flatnonzero(row)} for row in X]


def libsvm(rows):
    return "".join(
        " ".join([f"{sum(row.values()) > 0:d}", *(f"{index}:{value}" for index, value in row.items())]) + "\n"
        for row in rows
    )


def customers_to_score():
    frame = customers(8, seed=2).drop(columns=["churned", "tier"])
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    odd = [{"plan": "unseen", "zip": "501", "paper": "Y"}, {"tenure": 10**6, "note": "STRASSE 12"}, {"plan": " n/a"}]
    return [*rows, *(rows[0] | changes for changes in odd), dict.fromkeys(frame) | {"customer": "gaps"}]


FILES = {
    "customers": customers(240, seed=0).to_csv(index=False, sep=";", decimal=","),
    "later": customers(40, seed=1).to_csv(index=False),
    "vectors": libsvm(vectors(80, seed=0)),
}
ROWS = {"customers": customers_to_score(), "vectors": [{"features": row} for row in [*vectors(8, seed=1), {"99": 1}]]}


def _on_customers(target, ignore=(), **fields):
    named = {target, fields.get("id_column"), fields["validation"].get("group_column")}
    return "customers", {"target": target, "ignore": [*(c for c in NOT_FEATURES if c not in named), *ignore], **fields}


JOBS = {
    "smlm pairs": _on_customers(
        "churned", ["note"], id_column="customer", params={"C": 100, "basis": "pairs"}, validation={"folds": 3}
    ),
    "smlm classes": _on_customers(
        "tier", params={"C": 10, "basis": "additive"}, validation={"fraction": 0.3, "group_column": "shop"}
    ),
    "smlm in time": _on_customers(
        "churned",
        ["note"],
        measure="recall_at_k",
        measure_params={"k": 90},
        params={"C": 300, "basis": "linear"},
        validation={"ordered": True},
    ),
    "smlm vectors": ("vectors", {"target": "label", "params": {"C": 100}, "validation": {"method": "none"}}),
    "lp_mkl exact": _on_customers(
        "churned", algorithm="lp_mkl", params={"C": 1, "p": 2, "kernels": KERNELS}, validation={"fraction": 0.3}
    ),
    "lp_mkl landmarks": _on_customers(
        "tier", algorithm="lp_mkl", params={"C": 1, "p": 2, "landmarks": 12}, validation={"method": "none"}
    ),
    "lp_mkl vectors": (
        "vectors",
        {"target": "label", "algorithm": "lp_mkl", "params": {"C": 1, "p": 2}, "validation": {"method": "none"}},
    ),
}
