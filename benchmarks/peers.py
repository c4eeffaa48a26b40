"""What a researcher could run instead, each with its best settings. Information is in bits."""

import warnings

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import spatial, special, stats

LN2 = np.log(2)


def tuned_ckdtree(x, k=3):
    """An unbalanced tree, queried in its own order; marginal counts by searches in sorted order."""
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    tree = spatial.cKDTree(x, leafsize=16 if x.shape[1] < 5 else 32, balanced_tree=False, compact_nodes=False)
    radii = np.empty(len(x))
    radii[tree.indices] = tree.query(x[tree.indices], [k + 1], p=np.inf)[0][:, 0] * (1 - 1e-9)
    nats = special.digamma(k) + (x.shape[1] - 1) * special.digamma(len(x))
    for column in x.T:
        order = np.argsort(column)
        values, radius = column[order], radii[order]
        nats -= special.digamma(
            np.searchsorted(values, values + radius) - np.searchsorted(values, values - radius)
        ).mean()
    return nats / LN2


def scikit_learn(x):
    from sklearn.feature_selection import mutual_info_regression

    return mutual_info_regression(x[:, :1], x[:, 1], random_state=0)[0] / LN2


def ennemi(x):
    from ennemi import estimate_mi

    return estimate_mi(x[:, 0], x[:, 1], max_threads=1).item() / LN2


def infomeasure(x):
    from infomeasure import mutual_information

    return mutual_information(*(x / x.std(axis=0)).T, approach="ksg", k=3, noise_level=0, base=2)


def plain_pca_and_rg(image, size):
    """ΔI of pca and rg on every patch, as one would write it in an afternoon."""
    x = sliding_window_view(image, (size, size)).reshape(-1, size * size)
    n, d = x.shape
    x = x - x.mean(axis=0)
    variances, axes = np.linalg.eigh(x.T @ x / n)
    z = x @ (axes / np.sqrt(variances))
    r = np.linalg.norm(z, axis=1)
    shares = special.ndtr(np.linspace(-4.4, 4.4, 100))
    knots, targets = np.log(np.quantile(r, shares)), np.log(stats.chi.ppf(shares, d))
    log_gain = np.interp(np.log(r), knots, targets) - np.log(r)
    slopes = (np.diff(targets) / np.diff(knots))[np.clip(np.searchsorted(knots, np.log(r)) - 1, 0, len(knots) - 2)]
    raw, white, gaussian = (
        sum(stats.differential_entropy(column, window_length=50) for column in values.T)
        for values in (x, z, z * np.exp(log_gain)[:, None])
    )
    log_det = -np.log(variances).sum() / 2
    return (
        np.array([raw - white + log_det, raw - gaussian + log_det + np.mean(np.log(slopes) + d * log_gain)]) / d / LN2
    )


def _our_contrast(u):
    """1 - exp(-u²), which removes more from images than scikit-learn's own contrasts do."""
    decay = np.square(u)
    np.exp(np.negative(decay, out=decay), out=decay)
    score = u * decay
    return score, decay.mean(axis=-1) - 2 * np.einsum("ij,ij->i", score, u) / u.shape[-1]


def fastica_steps(z, rotation):
    """Five more iterations, on white float32 (component, vector) data."""
    from sklearn.decomposition import fastica

    with warnings.catch_warnings(action="ignore"):
        options = {"whiten": False, "fun": _our_contrast, "max_iter": 5, "tol": 0, "compute_sources": False}
        try:
            return fastica(z.T, w_init=rotation, **options)[1]
        except np.linalg.LinAlgError:  # in float32 its decorrelation now and then gives NaN
            return fastica(z.T.astype(float), w_init=rotation.astype(float), **options)[1].astype("f4")


def picard_steps(z, rotation):
    """Fifteen more, since each call starts its L-BFGS memory anew."""
    from picard import picard

    with warnings.catch_warnings(action="ignore"):
        return picard(z, extended=False, whiten=False, centering=False, w_init=rotation, max_iter=15, tol=0)[1]
