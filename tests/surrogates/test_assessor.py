import numpy as np
import pytest
from scipy import spatial, stats

import archsift
from archsift.surrogates import encoder_for

SPACE = archsift.load_space("nasbench101")


@pytest.mark.parametrize(("labels", "seeds", "tau"), [(100, 6, 0.68), (1000, 2, 0.80)])
def test_the_assessor_ranks_nasbench101(nasbench101, labels, seeds, tau):
    archs, scores = np.array(nasbench101.sheet.column("arch"), object), nasbench101.numbers("test")
    taus = []
    for seed in range(seeds):
        known, unknown = np.split(
            np.random.default_rng(seed).permutation(len(archs))[:8000], [labels]
        )
        model = archsift.fit(SPACE, archs[known], scores[known], predictor="assessor", seed=seed)
        taus.append(stats.kendalltau(model.predict(archs[unknown]), scores[unknown]).statistic)
    assert np.mean(taus) >= tau


def test_the_filter_by_count_keeps_that_many_and_leaves_no_close_pairs():
    def closest_pairs(archs):
        return np.sort(spatial.distance.pdist(encoder_for(SPACE)(SPACE.parse(archs))))[:10]

    kept = archsift.select(SPACE, 100, method="filter")
    drawn = archsift.select(SPACE, 200, method="random")
    assert len({SPACE.key(arch) for arch in kept}) == len(kept) == 100
    assert len(set(drawn) - set(kept)) == kept.dropped == 100
    assert closest_pairs(kept).mean() > 1.2 * closest_pairs(drawn[:100]).mean()


def test_a_stricter_threshold_drops_more():
    loose, strict = (archsift.select(SPACE, 200, method="filter", threshold=t) for t in (0.6, 0.4))
    assert len(strict) < len(loose) <= 200
    assert len(strict) + strict.dropped == 200


def test_the_published_method_runs_on_the_real_table(cli, data):
    search = "search --space nasbench101 --metric test --budget 100 --strategy published --out run"
    (best,) = cli(search, "--table", data / "nasbench101.csv.gz").rows
    scores = [float(row["test"]) for row in cli("trials run").rows]
    assert (float(best["test"]), best["trainings"]) == (max(scores), "100")
    assert np.median(scores[80:]) > np.quantile(scores[:80], 0.8)
