"""The tasks that fit models. Where no fit is possible they give the reason, as text, in its place."""

import numpy as np

from rgdask.cluster.tasks import add
from rgdask.errors import InputError
from rgdask.signals.moments import Moments, moments_of
from rgdask.signals.precision import Precision
from rgdask.study.plan import Branch
from rgdask.study.sampling import Piece
from rgdask.transforms.diagnostics import diagnose
from rgdask.transforms.methods import NO_EVIDENCE, Evidence, Options, fit_method, gather_evidence
from rgdask.transforms.model import Model
from rgdask.transforms.whitening import Sphering, fit_sphering

VECTORS_PER_COMPONENT = 100

Spherings = dict[int, Sphering | str]


def block_moments(piece: Piece) -> dict[int, Moments]:
    moments: dict[int, Moments] = {}
    for portion in piece.portions():
        precision = Precision.of(portion.signal.values) if piece.block.preprocessing.kind == "vectors" else None
        moments[portion.extent] = add(moments.get(portion.extent), moments_of(portion.windows, precision))
    return moments


def spherings(moments: dict[int, Moments], kind: str) -> Spherings:
    def sphering(moments: Moments) -> Sphering | str:
        needed = VECTORS_PER_COMPONENT * len(moments.mean)
        if moments.count < needed:
            return f"too few vectors to fit: {needed:,} are needed"
        try:
            frame = fit_sphering(moments)
        except InputError as error:
            return str(error)
        # A filter's weakest directions fade without a gap, so what is left would depend on the rounding.
        if frame.redundant and kind != "vectors":
            return "singular covariance: the filter leaves fewer dimensions than this size has"
        return frame

    return {extent: sphering(own) for extent, own in moments.items()}


def block_evidence(piece: Piece, frames: Spherings) -> dict[int, Evidence]:
    evidence: dict[int, Evidence] = {}
    for portion in piece.portions():
        if isinstance(frame := frames[portion.extent], Sphering):
            more = gather_evidence(portion.windows, frame, portion.sample("fit"))
            evidence[portion.extent] = add(evidence.get(portion.extent), more)
    return {
        extent: Evidence(own.radial_counts, [own.sample], [np.concatenate(own.levels)])
        for extent, own in evidence.items()
    }


def fit_model(
    method: str,
    extent: int,
    options: Options,
    frames: Spherings,
    evidence: dict[int, Evidence] | None,
    parent: Model | str | None,
) -> Model | str:
    if isinstance(frame := frames[extent], str):
        return frame
    assert not isinstance(parent, str)
    return fit_method(method, frame, evidence[extent] if evidence else NO_EVIDENCE, options, parent)


def describe(
    extent: int, branch: Branch, frames: Spherings, evidence: dict[int, Evidence], models: dict[str, Model]
) -> dict[str, np.ndarray]:
    if isinstance(frame := frames[extent], str) or not evidence[extent].sample.size:
        return {}
    rg = models.get("rg") or fit_method("rg", frame, evidence[extent], branch.options)
    return diagnose(
        frame, evidence[extent], rg, models.get("ica"), branch.pairs, not branch.per_item, branch.options.seed
    )
