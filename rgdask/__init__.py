"""Measure and remove statistical dependence in image and sound corpora too large for memory."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.3.0"

# Imported on first use, so that the command line answers at once and workers load only what they run.
_HOME_OF = {
    "run_study": "study.run",
    "apply_model": "study.apply",
    "open_result": "results.opening",
    "select_point": "results.points",
    "write_report": "report.page",
    "open_corpus": "api.corpora",
    "get_item": "api.corpora",
    "bandpass": "api.lazy",
    "patchify": "api.patches",
    "unpatchify": "api.patches",
    "Whitening": "api.estimators",
    "ICA": "api.estimators",
    "RadialGaussianization": "api.estimators",
    "LpRadialFactorization": "api.estimators",
    "DivisiveNormalization": "api.estimators",
    "IterativeGaussianization": "api.estimators",
    "RadialMixture": "api.mixture",
    "Estimator": "api.estimators",
    "load_model": "api.stored",
    "delta_i": "api.delta_i",
    "multi_information": "api.information",
    "mutual_information": "api.mutual",
    "independence_test": "api.mutual",
    "transfer_entropy": "api.mutual",
    "pairwise_information": "api.matrices",
    "pairwise_transfer_entropy": "api.matrices",
    "Method": "methods.base",
    "Frame": "methods.frame",
    "Model": "methods.model",
    "Step": "methods.model",
    "Density": "methods.model",
    "Filter": "filters.base",
    "Measure": "measures.base",
    "InputError": "errors",
}

if TYPE_CHECKING:  # the same names, for editors
    from rgdask.api.corpora import get_item as get_item
    from rgdask.api.corpora import open_corpus as open_corpus
    from rgdask.api.delta_i import delta_i as delta_i
    from rgdask.api.estimators import ICA as ICA
    from rgdask.api.estimators import DivisiveNormalization as DivisiveNormalization
    from rgdask.api.estimators import Estimator as Estimator
    from rgdask.api.estimators import IterativeGaussianization as IterativeGaussianization
    from rgdask.api.estimators import LpRadialFactorization as LpRadialFactorization
    from rgdask.api.estimators import RadialGaussianization as RadialGaussianization
    from rgdask.api.estimators import Whitening as Whitening
    from rgdask.api.information import multi_information as multi_information
    from rgdask.api.lazy import bandpass as bandpass
    from rgdask.api.matrices import pairwise_information as pairwise_information
    from rgdask.api.matrices import pairwise_transfer_entropy as pairwise_transfer_entropy
    from rgdask.api.mixture import RadialMixture as RadialMixture
    from rgdask.api.mutual import independence_test as independence_test
    from rgdask.api.mutual import mutual_information as mutual_information
    from rgdask.api.mutual import transfer_entropy as transfer_entropy
    from rgdask.api.patches import patchify as patchify
    from rgdask.api.patches import unpatchify as unpatchify
    from rgdask.api.stored import load_model as load_model
    from rgdask.errors import InputError as InputError
    from rgdask.filters.base import Filter as Filter
    from rgdask.measures.base import Measure as Measure
    from rgdask.methods.base import Method as Method
    from rgdask.methods.frame import Frame as Frame
    from rgdask.methods.model import Density as Density
    from rgdask.methods.model import Model as Model
    from rgdask.methods.model import Step as Step
    from rgdask.report.page import write_report as write_report
    from rgdask.results.opening import open_result as open_result
    from rgdask.results.points import select_point as select_point
    from rgdask.study.apply import apply_model as apply_model
    from rgdask.study.run import run_study as run_study
else:
    __all__ = list(_HOME_OF)

    def __getattr__(name: str) -> object:
        if name not in _HOME_OF:
            raise AttributeError(f"module 'rgdask' has no attribute {name!r}")
        return getattr(import_module(f"rgdask.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOME_OF, "__version__"]
