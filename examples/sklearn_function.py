"""Search with a Python function: python examples/sklearn_function.py [BUDGET]"""

import sys
import warnings

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

import archsift

x, y = load_digits(return_X_y=True)
x_train, x_valid, y_train, y_valid = train_test_split(x / 16, y, random_state=0)

space = archsift.ChoiceSpace(
    {
        "layers": [1, 2, 3],
        "units": [8, 16, 32, 64, 128],
        "activation": ["relu", "tanh", "logistic"],
        "lr": archsift.Range(1e-4, 1e-1, log=True),
    }
)


def train(trial):
    config = trial.config
    model = MLPClassifier(
        [config["units"]] * config["layers"],
        config["activation"],
        learning_rate_init=config["lr"],
        max_iter=30,
        random_state=trial.seed,
    )
    with warnings.catch_warnings(action="ignore"):  # 30 passes do not converge
        return model.fit(x_train, y_train).score(x_valid, y_valid)


study = archsift.Study(space, direction="maximize", seed=0)
study.optimize(train, budget=int(sys.argv[1]) if sys.argv[1:] else 30)
print(f"accuracy {study.best.value:.3f} with {study.best.config}")
