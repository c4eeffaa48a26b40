"""The methods, a file each. Neighbours in this table begin alike, and share that product when they are measured."""

from rgdask.methods.base import Method
from rgdask.methods.dn import DN
from rgdask.methods.ica import ICA
from rgdask.methods.lp import IcaRG, Lp
from rgdask.methods.mixture import Mixture
from rgdask.methods.pca import PCA, ZCA
from rgdask.methods.rbig import RBIG
from rgdask.methods.rg import RG
from rgdask.settings import Registry

METHODS = Registry[Method](
    Method,
    "rgdask.methods",
    {
        "pca": PCA,
        "rg": RG,
        "dn": DN,
        "mixture": Mixture,
        "zca": ZCA,
        "rbig": RBIG,
        "ica": ICA,
        "ica+rg": IcaRG,
        "lp": Lp,
    },
)
