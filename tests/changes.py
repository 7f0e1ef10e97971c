"""Studies whose space changes, for the tests of spaces."""

from archsift import Study


def resumed(before, after, configs, path):
    """A study that has results for `configs` in one space, opened in another."""
    Study(before, path=path).add_all(configs, range(len(configs)))
    return Study(after, path=path)


def inside(study):
    return study.to_dataframe()["in_space"].tolist()


def configs_of(study):
    return [trial.config for trial in study.trials]
