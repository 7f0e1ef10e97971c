"""`minimize` beside DEAP, pymoo, PyGAD and simanneal: python benchmarks/minimizing.py [SEEDS]

Each peer has the settings of its own documentation's binary example, and gets batches if it takes
them. simanneal's schedule comes from its `auto`, whose time and evaluations are not counted.
"""

import array
import contextlib
import copy
import logging
import random
import sys
import time

import numpy as np

import archsift


def one_max(n, rng):
    return lambda x: -x.sum(-1)


def max_cut(n, rng):
    weights = np.triu(rng.random((n, n)) < 10 / n, 1) * rng.integers(1, 10, (n, n))
    weights = (weights + weights.T).astype(np.float32)
    totals = weights.sum(1)

    def objective(x):
        x = x.astype(np.float32)
        return np.vecdot(x @ weights - totals, x)

    return objective


def knapsack(n, rng):
    weights = rng.integers(10, 100, n)
    items = np.column_stack([weights, weights + rng.integers(-9, 30, n)]).astype(float)
    capacity, penalty = 0.4 * weights.sum(), (items[:, 1] / weights).max()

    def objective(x):
        weight, worth = (x @ items).T
        return penalty * np.maximum(weight - capacity, 0) - worth

    return objective


def nk_landscape(n, rng, k=3):
    neighbours = [np.arange(n), *((np.arange(n) + rng.integers(1, n, (k, n))) % n)]
    table, starts = rng.random(n << k + 1), np.arange(n) << k + 1

    def objective(x):
        x = x.astype(np.uint8)
        pattern = sum(x.take(bits, -1) << place for place, bits in enumerate(neighbours))
        return -table.take(starts + pattern).mean(-1)

    return objective


class Spent(Exception):
    pass


def run_deap(objective, n, evaluations, seed):
    from deap import algorithms, base, tools

    class Fitness(base.Fitness):
        weights = (-1.0,)

    class Individual(array.array):
        def __deepcopy__(self, memo):
            twin = Individual("b", self)
            twin.fitness = copy.deepcopy(self.fitness)
            return twin

    population = [Individual("b", random.choices((0, 1), k=n)) for _ in range(300)]
    for individual in population:
        individual.fitness = Fitness()
    toolbox = base.Toolbox()
    toolbox.register("evaluate", lambda bits: (objective(np.frombuffer(bits, np.int8)),))
    toolbox.register("mate", tools.cxTwoPoint)
    toolbox.register("mutate", tools.mutFlipBit, indpb=0.05)
    toolbox.register("select", tools.selTournament, tournsize=3)
    algorithms.eaSimple(population, toolbox, 0.5, 0.2, evaluations, verbose=False)


def run_pymoo(objective, n, evaluations, seed):
    from pymoo.algorithms.soo.nonconvex.ga import GA
    from pymoo.core.problem import Problem
    from pymoo.operators.crossover.pntx import TwoPointCrossover
    from pymoo.operators.mutation.bitflip import BitflipMutation
    from pymoo.operators.sampling.rnd import BinaryRandomSampling
    from pymoo.optimize import minimize

    class Bits(Problem):
        def _evaluate(self, x, out):
            out["F"] = objective(x)

    operators = {"crossover": TwoPointCrossover(), "mutation": BitflipMutation()}
    algorithm = GA(200, BinaryRandomSampling(), **operators, eliminate_duplicates=True)
    minimize(Bits(n_var=n, xl=0, xu=1, vtype=bool), algorithm, ("n_eval", evaluations), seed=seed)


def run_pygad(objective, n, evaluations, seed):
    import pygad

    logging.disable()  # it logs our stop as an error
    pygad.GA(
        num_generations=evaluations,
        num_parents_mating=10,
        sol_per_pop=50,
        num_genes=n,
        gene_space=[0, 1],
        gene_type=int,
        mutation_num_genes=2,  # the default, a tenth of the genes, does far worse
        fitness_func=lambda ga, x, rows: -objective(x).astype(float),
        fitness_batch_size=50,
        random_seed=seed,
        suppress_warnings=True,
    ).run()


def run_simanneal(objective, n, evaluations, seed):
    import simanneal

    class Bits(simanneal.Annealer):
        copy_strategy, updates = "method", 0

        def move(self):
            self.state[random.randrange(n)] ^= 1

        def energy(self):
            return float(measure(self.state))

        def update(self, *_):
            pass

    start, measure = np.random.default_rng(seed).integers(2, size=n), objective.uncounted
    schedule = Bits(start).auto(minutes=1, steps=500) | {"steps": evaluations - 1, "updates": 0}
    annealer, measure = Bits(start), objective
    annealer.set_schedule(schedule)
    objective.start = time.perf_counter()
    annealer.anneal()


def ours(method, **options):
    def run(objective, n, evaluations, seed):
        archsift.minimize(objective, archsift.BitSpace(n), method, evaluations, seed, **options)

    return run


class Watched:
    """Counts evaluations, and notes the time of each improvement."""

    def __init__(self, objective, evaluations):
        self.uncounted, self.left = objective, evaluations
        self.start, self.best, self.trace = time.perf_counter(), np.inf, []

    def __call__(self, x):
        if self.left <= 0:
            raise Spent
        values = self.uncounted(x)
        least, self.left = (
            (values, self.left - 1) if x.ndim == 1 else (values.min(), self.left - len(x))
        )
        if least < self.best:
            self.best = least
            self.trace.append((time.perf_counter() - self.start, float(least)))
        return values


def measure(run, objective, n, evaluations, seeds):
    """The mean final value, the mean seconds, and the mean best as a function of time."""
    traces, seconds = [], []
    for seed in range(-1, seeds):  # the first run pays for imports
        random.seed(seed)
        watched = Watched(objective, evaluations if seed >= 0 else 400)
        with contextlib.suppress(Spent):
            run(watched, n, watched.left, abs(seed))
        if seed >= 0:
            traces.append(np.transpose(watched.trace))
            seconds.append(time.perf_counter() - watched.start)
    times = np.linspace(0, max(seconds), 2000)
    curves = [np.r_[np.inf, v][np.searchsorted(t, times, "right")] for t, v in traces]
    return (
        np.mean([values[-1] for _, values in traces]),
        np.mean(seconds),
        times,
        np.mean(curves, 0),
    )


PEERS = {"DEAP": run_deap, "pymoo": run_pymoo, "PyGAD": run_pygad, "simanneal": run_simanneal}
OURS = {"default": ours(None), "genetic": ours("genetic"), "annealing": ours("annealing")}
PROBLEMS = [
    (p, *size) for p in (max_cut, knapsack, nk_landscape) for size in ((64, 10_000), (512, 60_000))
]

if __name__ == "__main__":
    seeds = int(sys.argv[1]) if sys.argv[1:] else 5
    for name, run in (PEERS | OURS | {"64 chains": ours("annealing", chains=64)}).items():
        seconds = measure(run, one_max(256, None), 256, 40_000, 2)[1]
        print(f"256 bits, {name}: {40_000 / seconds:,.0f} evaluations a second")
    for problem, n, evaluations in PROBLEMS:
        objective = problem(n, np.random.default_rng(1))
        runs = {
            k: measure(run, objective, n, evaluations, seeds) for k, run in (PEERS | OURS).items()
        }
        print(problem.__name__, n, *(f"{k} {r[0]:.5g} in {r[1]:.3f} s;" for k, r in runs.items()))
        peer = min(PEERS, key=lambda rival: runs[rival][:2])
        for name in OURS:
            *_, times, curve = runs[name]
            reached = times[curve <= runs[peer][0] + 1e-9]
            share = f"{reached[0] / runs[peer][1]:.3f} of its time" if len(reached) else "never"
            print(f"  {name} reaches {peer}'s final value: {share}", flush=True)
