"""Maximum-likelihood ICA: extended Infomax, by Picard's preconditioned natural gradient (Ablin et al. 2018)."""

import warnings

import numpy as np

from rgdask.methods.ica.fastica import symmetric


def infomax(z: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
    from picard import picard  # brings scikit-learn, which other studies need not wait for

    most = 200
    start = symmetric(z, 0, rng).matrix
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Picard did not converge")  # reported as `converged`
        _, matrix, _, iterations = picard(
            z.astype(np.float64),
            ortho=False,
            extended=True,
            whiten=False,
            centering=False,
            w_init=start,
            tol=0.1 / np.sqrt(z.shape[1]),  # a tenth of the gradient's own sampling noise
            max_iter=most,
            return_n_iter=True,
        )
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True), iterations < most - 1
