"""A job from end to end. The service, the command line and the estimators all come through here."""

from measurefit.learn.executor import Monitor
from measurefit.limits import Limits
from measurefit.model.algorithms import ALGORITHMS
from measurefit.model.trained import Model
from measurefit.training.assembly import TrainingResults, build_model
from measurefit.training.baselines import train_baselines
from measurefit.training.outer_folds import refit_and_test
from measurefit.training.preparation import prepare
from measurefit.training.problem import Tables, TrainingProblem, read_problem
from measurefit.training.request import TrainingRequest
from measurefit.training.search import Search
from measurefit.training.sharding import OpenExecutor

SEARCH_SHARE = 0.75
"""Of the time left when tuning starts. The rest is for the final fit."""


def train(
    request: TrainingRequest, tables: Tables, limits: Limits, monitor: Monitor, open_executor: OpenExecutor
) -> Model:
    monitor.report("reading", 0.0)
    return train_on(read_problem(request, tables, limits), limits, monitor, open_executor)


def train_on(problem: TrainingProblem, limits: Limits, monitor: Monitor, open_executor: OpenExecutor) -> Model:
    request = problem.request
    method = ALGORITHMS[request.algorithm].load_method()
    data, shards = prepare(problem, method, limits, monitor)
    with open_executor(shards, monitor) as executor:
        monitor.report("preparing", 0.1)
        learner = method.prepare(request.params, data.setup, executor, problem.target.heads)
        search = Search.of(learner, executor, problem.target.heads, data.plan.design)
        has_finished = tune(search, monitor)

        monitor.report("final fit", 0.85)
        served = refit_and_test(search, data)
        fits = [learner.finish(executor, refit.fit, data.encoder) for refit in served.refits]

        monitor.report("measuring", 0.92)
        baselines = train_baselines(executor, data)
        was_cut_short = not has_finished or monitor.out_of_time()
    return build_model(data, TrainingResults(search, served, fits, baselines, was_cut_short))


def tune(search: Search, monitor: Monitor) -> bool:
    """Run the search until it ends, or until its share of the time is spent. True if it ended."""
    trials, reserve = 0, (1 - SEARCH_SHARE) * monitor.time_left()
    while search.advance():
        trials += 1
        # Later candidates cost more. Their number is a guess, so this nears its end without reaching it.
        done = min(trials / (search.learner.expected_trials + 1), trials / (trials + 1))
        monitor.report("tuning", 0.1 + 0.75 * done**1.5)
        if monitor.time_left() < reserve or monitor.out_of_time():
            return not search.proposals()
    return True
