"""Measure and remove statistical dependence in image and sound corpora too large for memory."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that the command line answers at once and workers load only what they run.
_HOME_OF = {
    "run_study": "study.run",
    "apply_model": "study.apply",
    "open_result": "storage.results",
    "open_corpus": "corpus.lazy",
    "get_item": "corpus.lazy",
    "bandpass": "corpus.lazy",
    "patchify": "corpus.lazy",
    "Whitening": "estimators.classes",
    "ICA": "estimators.classes",
    "RadialGaussianization": "estimators.classes",
    "LpRadialFactorization": "estimators.classes",
    "DivisiveNormalization": "estimators.classes",
    "IterativeGaussianization": "estimators.classes",
    "load_model": "estimators.stored",
    "delta_i": "estimators.measures",
    "multi_information": "estimators.information",
    "InputError": "errors",
}
__all__ = list(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'rgdask' has no attribute {name!r}")
    return getattr(import_module(f"rgdask.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
