"""A surrogate as a user would write it."""

import numpy as np

import archsift


class Ridge(archsift.Surrogate):
    noise = 0.1

    def fit(self, x, y, noisiness):
        weighted = x.T / (self.noise * noisiness)
        self.covariance = np.linalg.inv(weighted @ x + x.shape[1] * np.eye(x.shape[1]))
        self.weights = self.covariance @ weighted @ y

    def predict(self, x):
        assert len(x), "scikit-learn's models refuse an empty array too"
        return x @ self.weights, (x @ self.covariance * x).sum(1)
