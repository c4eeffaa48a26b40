"""Sources whose multi-information is known in closed form. Each gives (rows, bits in all)."""

import numpy as np
from scipy import special


def gaussian_bits(covariance):
    return (np.log(np.diag(covariance)).sum() - np.linalg.slogdet(covariance)[1]) / 2 / np.log(2)


def student_t_bits(d, nu):
    def entropy(d):
        normalizer = special.gammaln(nu / 2) - special.gammaln((nu + d) / 2) + d / 2 * np.log(nu * np.pi)
        return normalizer + (nu + d) / 2 * (special.digamma((nu + d) / 2) - special.digamma(nu / 2))

    return (d * entropy(1) - entropy(d)) / np.log(2)


def gaussian(rng, n, d):
    mixing = rng.random((d, d))
    return rng.normal(size=(n, d)) @ mixing, gaussian_bits(mixing.T @ mixing)


def _entropy_of_uniform_sum(widths):
    """By convolving the boxes on a fine grid, as a product of their transforms."""
    points, span = 2**14, min(1.1 * widths.sum(), 16 * np.sqrt((widths**2).sum() / 12))
    spectrum = np.sinc(np.outer(widths, np.fft.rfftfreq(points, span / points))).prod(axis=0)
    return special.entr(np.maximum(np.fft.irfft(spectrum) * points / span, 0)).sum() * span / points


def rotated_uniform(rng, n, d):
    mixing = rng.random((d, d))
    nats = sum(map(_entropy_of_uniform_sum, mixing.T)) - np.linalg.slogdet(mixing)[1]
    return rng.random((n, d)) @ mixing, nats / np.log(2)


def student_t(rng, n, d, nu):
    mixing = rng.random((d, d))
    shape = 10 * np.eye(d) + mixing @ mixing.T
    shape /= np.sqrt(np.outer(np.diag(shape), np.diag(shape)))
    rows = rng.normal(size=(n, d)) @ np.linalg.cholesky(shape).T / np.sqrt(rng.chisquare(nu, (n, 1)) / nu)
    return rows, gaussian_bits(shape) + student_t_bits(d, nu)


def warped(uniform):
    """Monotone maps of each column, which leave the multi-information as it is."""
    warps = [
        lambda u: np.exp(special.ndtri(u)),
        lambda u: special.ndtri(u) ** 3,
        lambda u: u,
        lambda u: -np.log1p(-u),
    ]
    return np.column_stack([warps[at % 4](column) for at, column in enumerate(uniform.T)])


def gaussian_copula(rng, n, d):
    rows, bits = gaussian(rng, n, d)
    return warped(special.ndtr(rows / rows.std(axis=0))), bits


def clayton_copula(rng, n, d, theta=2.0):
    """The truth is the mean log density of the copula over a million more draws."""

    def draw(n):
        return (1 + rng.exponential(size=(n, d)) / rng.gamma(1 / theta, size=(n, 1))) ** (-1 / theta)

    u = draw(1_000_000)
    log_density = np.log1p(theta * np.arange(d)).sum() - (1 + theta) * np.log(u).sum(axis=1)
    log_density -= (d + 1 / theta) * np.log((u**-theta).sum(axis=1) - d + 1)
    return warped(draw(n)), log_density.mean() / np.log(2)


def independent(rng, n, d):
    laws = [rng.normal, rng.laplace, rng.uniform, rng.exponential, rng.lognormal]
    return np.column_stack([laws[at % 5](size=n) for at in range(d)]), 0.0
