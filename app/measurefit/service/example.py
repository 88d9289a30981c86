"""A small made-up table, for the documentation's examples and for warming up."""

import random

from measurefit.limits import Limits
from measurefit.modeling.problem import Tables, check_request
from measurefit.service.jobs import JobRequest
from measurefit.service.service import Service
from measurefit.tables.ingest import ingest
from measurefit.tables.schema import ReadOptions, Source
from measurefit.tables.stored import StoredTable


def example_csv() -> str:
    """Customers who are likelier to leave when they are new, on the basic plan, and often call support."""
    draw = random.Random(0)
    lines = ["tenure,plan,calls,churned"]
    for _ in range(200):
        tenure, plan, calls = draw.randint(1, 48), draw.choice(["basic", "plus", "family"]), draw.randint(0, 6)
        risk = (plan == "basic") + calls / 2 - tenure / 10 + draw.gauss(0, 0.7)
        lines.append(f"{tenure},{plan},{calls},{'yes' if risk > 0.7 else 'no'}")
    return "\n".join(lines) + "\n"


def rehearse(service: Service) -> None:
    """Read the table and check a job on it, storing nothing, so that no user waits for a library's first use."""
    limits = Limits()
    with service.scratch.folder() as folder:
        raw, typed = folder / "churn.csv", folder / "churn.parquet"
        raw.write_text(example_csv())
        info = ingest([Source(raw, raw.name)], ReadOptions(), limits, typed)
        request = JobRequest(dataset_id="example", target="churned")
        check_request(request, Tables(StoredTable("example", info, lambda: typed)), limits)
