"""A method of your own: factor analysis, whose model is a few shared factors and a noise for each component.

From this folder, or with it on PYTHONPATH, a config can name it:

    methods: [pca, rg, {method: "factor_analysis:FactorAnalysis", n_factors: 2, name: fa}]

Run as a script, it measures the sample photographs with 2 and with 12 factors.
"""

from dataclasses import dataclass

import numpy as np

import rgdask


@dataclass(frozen=True)
class FactorWhitening(rgdask.Step):
    """Whitens the covariance that the factors and the noise would give. Its fields are what a result stores."""

    loadings: np.ndarray  # (component, factor)
    noise: np.ndarray  # the variance that each component has to itself

    def root(self, power):
        variances, axes = np.linalg.eigh(self.loadings @ self.loadings.T + np.diag(self.noise))
        return axes * variances**power @ axes.T

    def forward(self, x):
        matrix = self.root(-0.5)
        return matrix @ x, np.linalg.slogdet(matrix)[1]

    def inverse(self, y):
        return self.root(0.5) @ y


class FactorAnalysis(rgdask.Method):
    """The annotated attributes are its settings. It needs only the covariance, so `start` gives the model."""

    n_factors: int = 2
    max_steps: int = 1000

    def check(self, d):
        if not 0 < self.n_factors < d:
            raise rgdask.InputError(f"n_factors should be from 1 to {d - 1}, since the vectors have {d} components")

    def start(self, frame):
        covariance = frame.covariance
        noise = total = np.diag(covariance)
        for _ in range(self.max_steps):
            # By turns: the most likely loadings for this noise, and the noise that they leave unexplained.
            variances, axes = np.linalg.eigh(covariance / np.sqrt(np.outer(noise, noise)))
            strongest = slice(-1, -self.n_factors - 1, -1)
            loadings = np.sqrt(noise)[:, None] * axes[:, strongest] * np.sqrt(np.maximum(variances[strongest] - 1, 0))
            before, noise = noise, np.maximum(total - np.sum(loadings**2, axis=1), 1e-6 * total)
            if converged := np.max(np.abs(noise - before) / total) < 1e-5:
                break
        return frame.model(FactorWhitening(loadings, noise), converged=converged)


if __name__ == "__main__":
    config = {
        "corpus": {"kind": "images", "source": "sample", "crop": 256},
        "patches": {"sizes": [5]},
        "pairs": None,
        "methods": ["zca", *({"method": FactorAnalysis, "n_factors": n, "name": f"fa{n}"} for n in (2, 12))],
        "output": "results/factors.zarr",
    }
    result = rgdask.run_study(config, overwrite=True)
    for name, bits in result["summary/patches"]["delta_i"].sel(group="(all)", patch_size=5).to_series().items():
        print(f"{name} removes {bits:.3f} bits per pixel")
    print("loadings:", rgdask.load_model(result, "fa2").model_.steps[-1].loadings.shape)
