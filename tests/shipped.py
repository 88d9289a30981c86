"""Models of every shape, each with rows to score, for the tests of reasons and exports."""

from functools import partial

import numpy as np
import pandas as pd

DAY = 86_400
HOSTILE = 'x"; DROP TABLE data; --'
PLANS = ["basic", "it's; DROP", "=1+1", "Café", "a\\b (c)%", "<script>"]
KERNELS = [{"type": "rbf"}, {"type": "poly", "degree": 3}, {"type": "linear"}, {"type": "additive"}]


def customers(rows=1200, seed=0):
    """Every column matters, and two of them matter together."""
    random = np.random.default_rng(seed)
    when = pd.Timestamp("2019-01-01") + pd.to_timedelta(random.integers(0, 5 * 365 * 24, rows), "h")
    frame = pd.DataFrame(
        {
            "tenure": random.integers(1, 72, rows),
            HOSTILE: random.normal(70, 25, rows).round(2),
            "score": random.normal(1.7e9, 2, rows),
            "plan": random.choice([*PLANS, None], rows, p=[0.4, *[0.1] * 6]),
            "paper": random.choice(["yes", "no"], rows),
            "zip": random.choice(["00501", "02134", "90210"], rows),
            "shop": [f"s{number}" for number in random.integers(0, 30, rows)],
            "joined": when.strftime("%Y-%m-%d %H:%M:%S"),
        }
    )
    frame.loc[random.random(rows) < 0.1, HOSTILE] = np.nan
    frame.loc[random.random(rows) < 0.05, "joined"] = None
    signal = (
        3.0 * ((frame.tenure < 30) & (frame.score > 1.7e9))
        + (frame[HOSTILE].fillna(130) - 70) / 25
        + frame.plan.map({plan: place / 2 for place, plan in enumerate(PLANS)}).fillna(-2)
        + 1.5 * (frame.paper == "yes")
        + 1.5 * (frame.zip == "00501")
        + 1.5 * (frame.shop.str[-1] == "3")
        + (when.day_of_week > 4) + (when.hour < 8) + (when.month > 8) + (when.year > 2021) * 1.0
        + random.normal(0, 0.5, rows)
    )  # fmt: skip
    return frame, signal


def records(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def on_customers(shop, labels=("no", "=yes'"), **fields):
    frame, signal = customers()
    table = frame.assign(churned=pd.qcut(signal, len(labels), labels))
    model = shop.train(table, validation={"method": "none"}, **fields)
    odd = [{"plan": "never seen", "shop": "s99"}, dict.fromkeys(frame), {"tenure": 10**6}, {"tenure": -(10**6)}]
    rows = records(customers(60, seed=1)[0])
    return model, rows + [rows[0] | changes for changes in odd]


def on_vectors(shop, stride=8, **fields):
    """With a stride of 1 the vector is narrow, and so is read as a row of numbers."""
    random = np.random.default_rng(0)
    X = (random.normal(size=(400, 40)) * (random.random((400, 40)) < np.geomspace(0.9, 0.02, 40))).round(3)
    vectors = [{str(stride * index + 3): float(row[index]) for index in np.flatnonzero(row)} for row in X]
    labels = X @ random.normal(size=40) > 0.5
    lines = [
        " ".join([f"{y:d}", *map("{0[0]}:{0[1]}".format, x.items())]) for y, x in zip(labels, vectors, strict=True)
    ]
    model = shop.train("\n".join(lines), "label", suffix="libsvm", validation={"method": "none"}, **fields)
    return model, [{"features": vector} for vector in [*vectors[:40], {}, None, {"3": 1e9}, {"3": -1e9}]]


def on_text(shop, **fields):
    random = np.random.default_rng(0)
    words = [
        "refund",
        "Thanks",
        "broken",
        "great",
        "$",
        "2024",
        "straße",
        "退",
        *(a + b for a in "bcdfg" for b in "aeiou"),
    ]
    notes = [" ".join(random.choice(words, 8)) + "." for _ in range(400)]
    signal = [sum(word in note for word in words[:8:2] + words[5:8]) for note in notes] + random.normal(0, 0.3, 400)
    frame = pd.DataFrame({"note": notes, "age": random.integers(18, 80, 400)})
    table = frame.assign(churned=signal + frame.age / 40 > 3)
    odd = [None, "", "REFUND!", "refunds unbroken", "STRASSE 12024", "x2024y\n退款", "re_fund broken_"]
    rows = records(frame[:30]) + [{"note": note, "age": 30} for note in odd]
    return shop.train(table, validation={"method": "none"}, **fields), rows


def on_dates(shop, **fields):
    """How long ago a customer was last seen matters, and so does how long they had been a customer by then."""
    random = np.random.default_rng(0)
    drawn = pd.Timestamp("2024-06-30") - pd.to_timedelta(random.integers(0, 30 * DAY, 500), "s")
    idle, stayed = random.integers(0, 200 * DAY, (2, 500))
    seen = drawn - pd.to_timedelta(idle, "s")
    frame = pd.DataFrame({"drawn": drawn, "seen": seen, "joined": seen - pd.to_timedelta(stayed, "s")}).astype(str)
    frame.loc[random.random(500) < 0.05, "seen"] = None
    table = frame.assign(churned=(2 * idle - stayed) / DAY + random.normal(0, 20, 500) > 100)
    odd = [{"seen": None}, {"drawn": None}, {"seen": "1950-01-01"}, {"seen": "2024-05-31"}, {"joined": "2100-01-01"}]
    rows = records(frame[:40])
    model = shop.train(table, validation={"method": "none"}, params={"C": 100, "basis": "linear"}, **fields)
    return model, rows + [rows[0] | changes for changes in odd]


JOBS = {
    "pairs": partial(on_customers, params={"C": 100}),
    "segments": partial(on_customers, labels=(False, True), measure="auroc", params={"C": 100, "basis": "additive"}),
    "against_rest": partial(on_customers, labels=(1, 2, 3), positive_label=3, params={"C": 100, "basis": "linear"}),
    "classes": partial(on_customers, labels=(10, 20, 30), params={"C": 30, "basis": "additive"}),
    "empty": partial(on_customers, params={"C": 1e-9}),
    "days_between": on_dates,
    "days_to_column": partial(on_dates, as_of="drawn"),
    "vectors": partial(on_vectors, params={"C": 1000}),
    "narrow_vectors": partial(on_vectors, stride=1, params={"C": 1000}),
    "text": partial(on_text, params={"C": 1000}),
    "kernels": partial(on_customers, algorithm="lp_mkl", params={"C": 1, "p": 2, "kernels": KERNELS}),
    "kernel_classes": partial(on_customers, labels=("a", "b", "c"), algorithm="lp_mkl", params={"C": 1, "p": 2}),
    "kernel_vectors": partial(on_vectors, algorithm="lp_mkl", params={"C": 1, "p": 2}),
    "kernel_text": partial(on_text, algorithm="lp_mkl", params={"C": 1, "p": 2}),
}
