"""Deciding where a corpus is read from: a store of ours, the user's arrays, or files yet to be ingested."""

from rgdask.config.schema import Corpus
from rgdask.corpus.arrays import array_items
from rgdask.corpus.discover import Found
from rgdask.corpus.ingest import Ingest, stored_catalog
from rgdask.corpus.items import Catalog
from rgdask.errors import InputError, cause_of, listed
from rgdask.storage import stores
from rgdask.storage.parts import digest

MOST_NAMED = 200


def signature_of(found: Found, settings: Corpus) -> str:
    if found.in_place and stores.our_attributes(found.files[0].url, "corpus"):
        return found.files[0].stamp
    files = [(file.name, file.stamp) for file in found.files]
    return digest(settings.kind, settings.variable, settings.rate, files)


def resolve(found: Found, settings: Corpus) -> Catalog | Ingest:
    signature = signature_of(found, settings)
    if not found.in_place:
        assert settings.store
        stored = stores.our_attributes(settings.store, "corpus") or {}
        if (stored.get("signature"), stored.get("format_version")) == (signature, stores.FORMAT_VERSION):
            return stored_catalog(settings.store)
        return Ingest.plan(found, settings.kind, settings.rate, settings.store, signature)
    if not any(file.is_store and stores.our_attributes(file.url, "corpus") for file in found.files):
        return _in_place(found, settings, signature)
    if len(found.files) > 1:
        raise InputError("corpus.source: a corpus store of rgdask's must be the only source")
    catalog = stored_catalog(found.files[0].url)
    if catalog.kind != settings.kind:
        raise InputError(f"corpus.kind: {found.files[0].url} holds {catalog.kind}, not {settings.kind}")
    if settings.rate not in (None, catalog.rate):
        raise InputError(f"corpus.rate: {found.files[0].url} is at {catalog.rate} Hz. Ingest the files anew")
    return catalog


def _in_place(found: Found, settings: Corpus, signature: str) -> Catalog:
    items, unreadable, features = [], {}, None
    for file in found.files:
        try:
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


def check_readable(catalog: Catalog, settings: Corpus) -> None:
    if catalog.unreadable and (settings.unreadable == "stop" or not catalog.items):
        lines = [f"  {name}: {cause}" for name, cause in sorted(catalog.unreadable.items())]
        lines = lines[:MOST_NAMED] + [f"  and {len(lines) - MOST_NAMED:,} more"] * (len(lines) > MOST_NAMED)
        remedy = "Mend or remove them" + (", or set corpus.unreadable=skip" if catalog.items else "")
        raise InputError("\n".join([f"{len(catalog.unreadable):,} file(s) cannot be read:", *lines, remedy]))
    if not catalog.items:
        raise InputError(f"corpus.source: {listed(settings.source)} holds no items")
    for field, label, kind in (("columns", "features", "vectors"), ("rate", "Hz", "sounds")):
        examples = {getattr(item, field): item.name for item in catalog.items}
        if catalog.kind == kind and len(examples) > 1:
            differing = listed(f"{name} ({value} {label})" for value, name in examples.items())
            raise InputError(f"corpus.source: items do not match: {differing}. Study them apart")
