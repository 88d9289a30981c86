"""A job from end to end. The service, the command line and the estimators all come through here."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from measurefit.encoding.usable import check_magnitudes
from measurefit.evaluation.duplicates import find_duplicates
from measurefit.learn.executor import Monitor
from measurefit.learn.shards import Features
from measurefit.limits import Limits
from measurefit.model.algorithms import ALGORITHMS
from measurefit.model.trained import Model
from measurefit.problems import InputError, Notice
from measurefit.tables.batch import Batch
from measurefit.tables.labelled_rows import LabelledRows
from measurefit.tables.schema import Column
from measurefit.training.assembly import assemble, hold
from measurefit.training.baselines import baselines_of
from measurefit.training.encoder_fitting import fit_encoder
from measurefit.training.leakage import leak_warnings
from measurefit.training.learner import TrainingSetup
from measurefit.training.problem import Tables, TrainingProblem, pose
from measurefit.training.refit import settle_all
from measurefit.training.request import TrainingRequest
from measurefit.training.search import Search
from measurefit.training.sharding import OpenExecutor, cut_recipes, shards_by_size
from measurefit.training.validation.plan import Plan
from measurefit.training.validation.planning import make_plan

SMALL_CELLS = 2**22
CELLS_IN = {"text": 50, "vector": 100}
"""About how many numbers a cell of each type comes to."""
SEARCH_SHARE = 0.75
"""Of the time left when tuning starts. The rest is for the final fit."""


def train(
    request: TrainingRequest, tables: Tables, limits: Limits, monitor: Monitor, open_executor: OpenExecutor
) -> Model:
    monitor.report("reading", 0.0)
    return solve(pose(request, tables, limits), limits, monitor, open_executor)


def solve(problem: TrainingProblem, limits: Limits, monitor: Monitor, open_executor: OpenExecutor) -> Model:
    request, columns, labels = problem.request, problem.columns_read, problem.population.labels
    check_magnitudes(columns, request.params)
    cells = len(labels) * sum(CELLS_IN.get(column.type, 1) for column in columns)
    sources = [source.load(columns) if cells <= SMALL_CELLS else source for source in problem.sources]
    raw_sample, places = sources[0].sample(columns, request.seed)
    encoder, warnings = fit_encoder(sources[0], raw_sample, problem.columns, request.params, problem.as_of)
    if not encoder.column_names:
        causes = " ".join(notice.message for notice in warnings[:3])
        raise InputError(f"No column varies enough to predict {problem.target.column!r} from. {causes}".strip())
    encoded = set(encoder.column_names)
    columns = [column for column in columns if column.name in encoded]
    limits.enforce("max_sparse_features", encoder.sparse_width, "sparse features")
    monitor.check()
    monitor.report("encoding", 0.03)
    plan = plan_with_copies(problem, sources, columns)

    whole = [encoder.encode(source.loaded, np.float32) for source in sources if source.loaded is not None]
    features = None if not whole else whole[0] if len(whole) == 1 else Features.stack(whole)
    sample = encoder.encode(raw_sample, np.float32) if features is None else features.take(places)
    warnings += leak_warnings(encoder, sample, labels[places], problem.target.heads)
    sets, in_time = plan.design.training_sets(), plan.design.in_time
    setting = TrainingSetup(
        encoder,
        len(labels),
        plan.design.train,
        sample,
        problem.measure,
        limits,
        request.seed,
        sets,
        in_time,
        problem.target.labels,
    )
    method = ALGORITHMS[request.algorithm].load_method()
    count = method.shard_count(request.params, setting, request.shards, shards_by_size(len(labels), cells))
    recipes = cut_recipes(count, (sources, columns, encoder) if features is None else features, labels, plan.parts)
    del sources, whole

    with open_executor(recipes, monitor) as executor:
        monitor.report("preparing", 0.1)
        heads = problem.target.heads
        learner = method.prepare(request.params, setting, executor, heads)
        tunings = dict.fromkeys([plan.design.tuning, *(check.tuning for check in plan.design.checks)])
        search = Search(learner, problem.measure, executor, {(head, t): [] for head in heads for t in tunings})
        warnings += tune(search, monitor, request.time_limit)
        monitor.report("final fit", 0.85)
        settled = settle_all(search, plan.design, heads)
        outcomes = [learner.finish(executor, final.fit, encoder) for final in settled.finals]
        monitor.report("measuring", 0.92)
        holding = partial(hold, problem, plan, encoder=encoder)
        baselines = baselines_of(executor, sample, problem.measure, heads, plan.design, holding)
        if monitor.out_of_time() and not any(notice.code == "time_limit" for notice in warnings):
            warnings.append(time_notice(request.time_limit))
    problem = replace(problem, warnings=[*problem.warnings, *plan.warnings, *warnings])
    return assemble(problem, plan, encoder, search, settled, outcomes, raw_sample, baselines)


def plan_with_copies(problem: TrainingProblem, sources: list[LabelledRows], columns: list[Column]) -> Plan:
    def batches_of(some: Sequence[Column]) -> Iterator[Batch]:
        return chain.from_iterable(source.batches(some) for source in sources)

    copies = find_duplicates(batches_of, columns, problem.population.labels)
    return make_plan(problem.request.validation, problem.population, problem.request.seed, copies)


def tune(search: Search, monitor: Monitor, time_limit: float) -> list[Notice]:
    """Run the search to its end, or until the time that it may take is spent."""
    trials, reserve = 0, (1 - SEARCH_SHARE) * monitor.time_left()
    while search.advance():
        trials += 1
        # Later candidates cost more. Their number is a guess, so this nears its end without reaching it.
        done = min(trials / (search.learner.expected_trials + 1), trials / (trials + 1))
        monitor.report("tuning", 0.1 + 0.75 * done**1.5)
        if monitor.time_left() < reserve or monitor.out_of_time():
            return [time_notice(time_limit)] if search.proposals() else []
    return []


def time_notice(time_limit: float) -> Notice:
    message = f"The time limit of {time_limit:g} s cut the job short. This is the best model found by then."
    return Notice(code="time_limit", message=message)
