"""Deciding where a corpus is read from: a store of ours, the user's arrays, or files yet to be ingested."""

from dataclasses import replace

from rgdask.config.schema import Corpus
from rgdask.corpus.arrays import array_items
from rgdask.corpus.discover import Found
from rgdask.corpus.ingest import Ingest, commonest, stored_catalog
from rgdask.corpus.items import Catalog
from rgdask.errors import InputError, cause_of, listed
from rgdask.storage import stores
from rgdask.storage.parts import digest
from rgdask.storage.workspace import restored

MOST_NAMED = 200


def is_corpus(url: str, variable: str | None) -> bool:
    """Ours, or a user's copy of one. A store of other arrays may have inherited its attributes."""
    has_samples = stores.our_attributes(url, "corpus") and stores.root_of(f"{url}/samples")
    return bool(has_samples) and variable in (None, "samples")


def signature_of(found: Found, settings: Corpus) -> str:
    if found.files[0].is_store and is_corpus(found.files[0].url, settings.variable):
        return found.files[0].stamp
    files = [(file.name, file.stamp) for file in found.files]
    return digest(settings.kind, settings.variable, settings.rate, files)


def signatures_at(found: Found, settings: Corpus, rate: int | None) -> set[str]:
    """Of a corpus of these files at this rate, whether the rate was asked for or was their commonest."""
    return {signature_of(found, settings.model_copy(update={"rate": asked})) for asked in (None, rate)}


def current_corpus(found: Found, settings: Corpus) -> Catalog | None:
    """What `corpus.store` holds, if that is what ingesting these files would give."""
    assert settings.store
    stored = stores.our_attributes(restored(settings.store), "corpus") or {}
    if stored.get("format_version") != stores.FORMAT_VERSION or not stores.written_by_us(settings.store):
        return None
    if stored["signature"] != signature_of(found, settings) and stored["kind"] != "sounds":
        return None
    try:
        stores.check_whole(settings.store)
        catalog = stored_catalog(settings.store)
    except stores.DamagedError:  # the files are there to ingest it again
        return None
    if catalog.signature == signature_of(found, settings):
        return catalog
    wanted = settings.rate or commonest([item.own_rate for item in catalog.items])
    return catalog if catalog.rate == wanted and catalog.signature in signatures_at(found, settings, wanted) else None


def resolve(found: Found, settings: Corpus) -> Catalog | Ingest:
    signature = signature_of(found, settings)
    if not found.in_place:
        assert settings.store
        stored = current_corpus(found, settings)
        return stored or Ingest.plan(found, settings.kind, settings.rate, settings.store, signature)
    if not any(file.is_store and is_corpus(file.url, settings.variable) for file in found.files):
        return _in_place(found, settings, signature)
    if len(found.files) > 1:
        raise InputError("corpus.source: a corpus store of rgdask's must be the only source")
    catalog = stored_catalog(found.files[0].url)
    if catalog.kind != settings.kind:
        raise InputError(f"corpus.kind: {found.files[0].url} holds {catalog.kind}, not {settings.kind}")
    if settings.rate not in (None, catalog.rate):
        raise InputError(f"corpus.rate: {found.files[0].url} is at {catalog.rate} Hz. Ingest the files anew")
    return replace(catalog, signature=signature, state=found.files[0].state)


def _in_place(found: Found, settings: Corpus, signature: str) -> Catalog:
    items, unreadable, features = [], {}, None
    for file in found.files:
        try:
            if file.problem:
                raise ValueError(file.problem)
            more, names = array_items(file, settings.kind, settings.variable, settings.rate, len(found.files) == 1)
            check_features(features, names, file.name)
            items += more
            features = features or names
        except InputError:
            raise
        except (ValueError, OSError, EOFError) as error:
            unreadable[file.name] = cause_of(error)
    return Catalog(settings.kind, signature, items, unreadable, found.passed_over, features=features)


def check_features(expected: list[str] | None, found: list[str] | None, where: str) -> None:
    if expected and found and expected != found:
        raise InputError(
            f"{where} has the features {listed(found)}, where {listed(expected)} are expected, in that order"
        )


def with_causes(unreadable: dict[str, str]) -> list[str]:
    lines = [f"  {name}: {cause}" for name, cause in sorted(unreadable.items())]
    return lines[:MOST_NAMED] + [f"  and {len(lines) - MOST_NAMED:,} more"] * (len(lines) > MOST_NAMED)


def check_readable(catalog: Catalog, settings: Corpus) -> None:
    if catalog.unreadable and (settings.unreadable == "stop" or not catalog.items):
        remedy = "Mend or remove them" + (", or set corpus.unreadable=skip" if catalog.items else "")
        lines = [f"{len(catalog.unreadable):,} file(s) cannot be read:", *with_causes(catalog.unreadable), remedy]
        raise InputError("\n".join(lines))
    if not catalog.items:
        raise InputError(f"corpus.source: {listed(settings.source)} holds no items")
    for field, label, kind in (("columns", "features", "vectors"), ("rate", "Hz", "sounds")):
        examples = {getattr(item, field): item.name for item in catalog.items}
        if catalog.kind == kind and len(examples) > 1:
            differing = listed(f"{name} ({value} {label})" for value, name in examples.items())
            raise InputError(f"corpus.source: items do not match: {differing}. Study them apart")
