"""`python -m benchmarks [SECTION ...]` measures sections of docs/benchmarks.md again, and writes their tables there."""

import re
import sys
from collections.abc import Callable, Iterable
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"
LIBRARIES = ("numpy", "numba", "scipy", "scikit-learn", "skglm", "lightgbm", "highspy", "pandas", "pyarrow", "celery")
Tables = dict[str, Iterable[dict]]


def smlm_quality(smlm: Any) -> Tables:
    results = smlm.qualities()
    return {"smlm-leads": smlm.leads(results), "smlm-tables": smlm.by_table(results)}


def cluster(module: Any) -> Tables:
    results, costs = [row for rows in module.SIZES for row in module.scale(rows)], module.round_costs()
    return {"cluster": results, "rounds": costs, "projection": module.projection(results, costs)}


def each(*functions: str, prefix: str = "") -> Callable[[Any], Tables]:
    return lambda module: {prefix + name: getattr(module, name)() for name in functions}


SECTIONS: dict[str, tuple[str, Callable[[Any], Tables]]] = {
    "smlm-quality": ("smlm", smlm_quality),
    "both": ("both", lambda m: {"both": m.better_of_both()}),
    "coverage": ("coverage", each("coverage")),
    "smlm-speed": ("smlm", lambda m: {"smlm-speed": m.speed()}),
    "smlm-large": ("smlm", lambda m: {"smlm-large": m.large_files()}),
    "exact": ("exact", lambda m: {"exact": m.exact_solvers()}),
    "mkl-grid": ("lp_mkl", lambda m: {"mkl-grid": m.against_grid_search()}),
    "mkl-nystroem": ("lp_mkl", lambda m: {"mkl-nystroem": m.against_nystroem()}),
    "mkl-loop": ("lp_mkl", lambda m: {"mkl-loop": m.against_kloft_loop()}),
    "mkl-svc": ("lp_mkl", lambda m: {"mkl-svc": m.adult_at_fixed_cost() + m.letter_halves()}),
    "mkl-views": ("lp_mkl", lambda m: {"mkl-views": m.noisy_views()}),
    "mkl-large": ("lp_mkl", lambda m: {"mkl-kdd": m.kdd99_memory(), "mkl-growth": m.growth()}),
    "reading": ("reading", lambda m: {"reading": m.run()}),
    "serving": ("serving", lambda m: {"serving": m.against_peers(), "serving-busy": m.during_training()}),
    "cluster": ("cluster", cluster),
    "soak": ("soak", lambda m: m.tables()),
    "protocols": ("papers", each("landings", "intrusions", "images")),
    "gaps": ("papers", each("smlm_solvers", "mkl_solvers")),
    "map": ("feature_map", each("start_up", "embedded", "cluster", "command_line", "python", prefix="map-")),
}
"""Each section's module, and the tables that it gives, by their markers in the page."""


def cell(value: Any) -> str:
    if value is None or value != value:
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}" if abs(value) >= 10 else f"{value:.3f}"
    return f"{value:,}" if type(value) is int else str(value)


def markdown(rows: list[dict]) -> str:
    headings = list(dict.fromkeys(key for row in rows for key in row))
    lines = [[h.replace("_", " ") for h in headings], ["---"] * len(headings)]
    lines += [[cell(row.get(heading)) for heading in headings] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def write(tables: Tables) -> None:
    for name, rows in tables.items():
        table, marked = markdown(list(rows)), rf"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- /{name} -->)"
        print(f"\n{name}\n{table}", flush=True)
        before, after = re.split(marked, PAGE.read_text(), maxsplit=1)
        PAGE.write_text(f"{before}{table}\n{after}")


def main(names: list[str]) -> None:
    if unknown := set(names) - SECTIONS.keys():
        raise SystemExit(f"There is no section {min(unknown)!r}. There are: {', '.join(SECTIONS)}.")
    write({"versions": [{"Python": sys.version.split()[0]} | {name: version(name) for name in LIBRARIES}]})
    for name in names or SECTIONS:
        module, measure = SECTIONS[name]
        write(measure(import_module(f"benchmarks.{module}")))


if __name__ == "__main__":
    main(sys.argv[1:])
