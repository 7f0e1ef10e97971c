"""Rank untrained candidates from a results file: python examples/rank_candidates.py

`results.csv` holds the trials of a demo search, as `archsift trials` prints them. The same from
the command line:

archsift predict --space nasbench101 --labels examples/results.csv --metric accuracy --top 5
"""

from pathlib import Path

import archsift
from archsift.tables import read_results

space = archsift.load_space("nasbench101")
results = read_results(Path(__file__).with_name("results.csv"), space)
model = archsift.fit(space, space.format(results.genes), results.numbers("accuracy"))
print(f"Cross-validated tau: {model.cross_validated_tau:.2f}")

candidates = archsift.select(space, 1000, method="random")
ranked = sorted(
    zip(model.predict(candidates), *model.interval(candidates), candidates, strict=True)
)
for predicted, low, high, arch in ranked[:-6:-1]:
    print(f"{predicted:.3f} ({low:.3f} to {high:.3f})  {arch}")
