"""Deciding where a corpus is read from: a store of ours, the user's arrays, or files yet to be ingested."""

from dataclasses import replace
from itertools import chain

import numpy as np

from rgdask.corpus import probing
from rgdask.corpus.arrays import array_items
from rgdask.corpus.axes import MOVE_COLOUR_LAST
from rgdask.corpus.catalog import Catalog, first_drawn
from rgdask.corpus.columns import Columns, places_in, texts
from rgdask.corpus.discover import Found
from rgdask.corpus.ingest import DECODE, Ingest, as_entries, as_items, at_rate
from rgdask.corpus.ragged import RaggedSource, editions_of, readable, stored_catalog
from rgdask.corpus.settings import Corpus
from rgdask.errors import InputError, cause_of, listed
from rgdask.storage import stores
from rgdask.storage.digests import digest_of_text
from rgdask.storage.workspace import restored

MOST_NAMED = 200


def is_corpus(url: str, variable: str | None) -> bool:
    """Ours, or a user's copy of one. A store of other arrays may have inherited its attributes."""
    has_samples = stores.our_attributes(url, "corpus") and stores.root_of(f"{url}/samples")
    return bool(has_samples) and variable in (None, "samples")


def signature_of(found: Found, corpus: Corpus) -> str:
    return _signature(found, corpus, corpus.kind.asked_rate())


def signatures_at(found: Found, corpus: Corpus, rate: int | None) -> set[str]:
    """Of a corpus of these files at this rate, whether the rate was asked for or was their commonest."""
    return {_signature(found, corpus, asked) for asked in {None, rate or None}}


def _signature(found: Found, corpus: Corpus, rate: int | None) -> str:
    """The digest of (kind, variable, rate, [(name, stamp), ...]), without that list in memory."""
    if found.first.is_store and is_corpus(found.first.url, corpus.variable):
        return found.first.stamp
    files = (", " * bool(at) + repr(file) for at, file in enumerate(found.table.tuples("name", "stamp")))
    form = " ".join(
        [corpus.kind.name, *(["channels"] if corpus.kind.keeps_channels else corpus.kind.ingested_dims or [])]
    )
    return digest_of_text(chain([f"({form!r}, {corpus.variable!r}, {rate!r}, ["], files, ["])"]))


def extent_of(found: Found) -> str:
    """Of a source that is a corpus of only some of its files, and may since have been given more."""
    attributes = stores.our_attributes(found.first.url, "corpus") if found.first.is_store else None
    return attributes["editions"][-1] if attributes and attributes.get("partial") else ""


def chosen(whole: Catalog, corpus: Corpus, seed: int, names: Columns | None = None) -> Catalog:
    """What is studied. `names` are the items of an earlier study, in place of the draw."""
    catalog = corpus.kind.with_channels(whole)
    items = corpus.kind.studied(catalog.items)
    if names is not None:
        items = items.take(places_in(names.hashes("name"), items.hashes("name")) >= 0)
    elif corpus.limit:
        items = items.take(first_drawn(items, corpus.limit, seed, "limit"))
    return replace(catalog, items=items)


def resolve(found: Found, corpus: Corpus, seed: int = 0, names: Columns | None = None) -> Catalog | Ingest:
    """Return the corpus's catalogue, or the ingest that must come first."""
    located = _located(found, corpus, seed, names)
    if isinstance(located, Ingest) or not len(located.items):
        return located
    faulty = corpus.kind.faulty_files(located)
    return replace(located, items=readable(located.items, faulty), unreadable=located.unreadable | faulty)


def _located(found: Found, corpus: Corpus, seed: int, names: Columns | None) -> Catalog | Ingest:
    signature = signature_of(found, corpus)
    if not found.in_place:
        return _from_files(found, corpus, signature, seed, names)
    if not any(file.is_store and is_corpus(file.url, corpus.variable) for file in found.files()):
        return _in_place(found, corpus, signature)
    if len(found.table) > 1:
        raise InputError("corpus.source: a corpus store of rgdask's must be the only source")
    store = found.first
    if (held := stores.root_of(store.url)["attributes"]["kind"]) != corpus.kind.name:
        raise InputError(f"corpus.kind: {store.url} holds {held}, not {corpus.kind.name}")
    if corpus.kind.keeps_channels and not stores.root_of(store.url)["attributes"].get("channels_kept"):
        key = "corpus.channels" if corpus.kind.asks_for_channels else "corpus.linear"
        raise InputError(
            f"{key}: the channels of {store.url} were mixed as it was ingested. Give the files as the source"
        )
    catalog = stored_catalog(store.url)
    if corpus.kind.asked_rate() not in (None, rate := catalog.items["rate"][0]):
        raise InputError(f"corpus.rate: {store.url} is at {rate} Hz. Ingest the files anew")
    items = readable(catalog.items, catalog.unreadable).assign(stamp=f"{store.stamp} {store.state}")
    if len(editions_of(store.url)) > 1:  # files were added at its end
        items = items.take(np.argsort(items["file"], kind="stable"))
    return replace(catalog, signature=signature, items=items)


def _in_place(found: Found, corpus: Corpus, signature: str) -> Catalog:
    tables, unreadable, features = [], {}, None
    for file in found.files():
        try:
            if file.problem:
                raise ValueError(file.problem)
            items, names = array_items(file, corpus.kind, corpus.variable, len(found.table) == 1)
            check_features(features, names, file.name)
            tables.append(items)
            features = features or names
        except InputError:
            raise
        except (ValueError, OSError, EOFError) as error:
            unreadable[file.name] = cause_of(error)
    remarks = _remarks_on_colour(tables)
    return Catalog(signature, Columns.joined(tables), unreadable, found.passed_over, features=features, remarks=remarks)


def _remarks_on_colour(arrays: list[Columns]) -> dict[str, list[str]]:
    """Refuse several arrays that are all (3, H, W). A lone one is a stack of three images, as any other would be."""
    if not arrays or not all(items["source"][0].may_be_colour_first for items in arrays):
        return {}
    if len(arrays) == 1:
        return {"array was taken for three grey images (for colour, set corpus.dims)": [arrays[0]["file"][0]]}
    raise InputError(
        "corpus.source: every array has the shape (3, H, W), which may be a colour image or three grey frames. "
        f"Set corpus.dims to [channel, y, x] or to [frame, y, x]. For colour you can also {MOVE_COLOUR_LAST}"
    )


def _whole_store(corpus: Corpus) -> Catalog | None:
    """What `corpus.store` holds, if an ingest could build on it."""
    assert corpus.store
    attributes = stores.our_attributes(restored(corpus.store), "corpus") or {}
    held = attributes.get("format_version"), attributes.get("kind"), attributes.get("channels_kept", False)
    if held != (stores.FORMAT_VERSION, corpus.kind.name, corpus.kind.keeps_channels):
        return None
    if (attributes.get("variable"), attributes.get("dims")) != (corpus.variable, corpus.kind.ingested_dims):
        return None
    try:
        stores.check_whole(corpus.store)
        return stored_catalog(corpus.store) if stores.written_by_us(corpus.store) else None
    except stores.DamagedError:  # the files are there to ingest it again
        return None


def _from_files(found: Found, corpus: Corpus, signature: str, seed: int, names: Columns | None) -> Catalog | Ingest:
    assert corpus.store
    files, stored = found.table.hashes("name"), _whole_store(corpus)
    entries, unreadable, same_files = _entries(found, corpus, stored)
    rate = corpus.kind.common_rate(entries)
    if stored and rate and stored.items["rate"][0] != rate:
        stored = None
        entries, unreadable, same_files = _entries(found, corpus, None)
    if not len(entries):
        return Catalog(signature, entries, unreadable)
    entries = entries.take(np.argsort(places_in(files, entries.hashes("file")), kind="stable"))
    is_kept, wanted = entries["kept"] != DECODE, np.ones(len(entries), bool)
    source = stored.items["source"][0] if stored else RaggedSource(corpus.store)
    if corpus.limit or names is not None:
        drawn = chosen(Catalog(signature, as_items(at_rate(entries, rate), source)), corpus, seed, names).items
        wanted = places_in(drawn.hashes("file"), entries.hashes("file")) >= 0
    if stored and same_files and is_kept[wanted].all():
        items = as_items(entries.take(wanted).assign(offset=entries["kept"][wanted]), source)
        without_items = found.table["name"][places_in(entries.hashes("file"), files) < 0].tolist()
        empty = [name for name in without_items if name not in unreadable]
        remarks = {"file(s) hold no rows, and are passed over": empty} if empty else {}
        return replace(stored, items=items, unreadable=unreadable, remarks=remarks)
    partial = not (wanted | is_kept).all()
    ingest = Ingest(
        corpus.store, corpus.kind, signature, found, entries, unreadable, rate, partial, source, corpus.variable
    )
    if not (stored and same_files):
        return replace(ingest, entries=entries.take(wanted | is_kept))
    # Another study may be reading the store, so all that it holds stays where it is.
    entries = Columns.joined([as_entries(stored.items), entries.take(wanted & ~is_kept)])
    return replace(ingest, signature=stored.signature, entries=entries, editions=editions_of(corpus.store))


def _entries(found: Found, corpus: Corpus, stored: Catalog | None) -> tuple[Columns, dict[str, str], bool]:
    """Every readable item, from the store or else from its file's header; and whether the store is of these files."""
    kept, unreadable, same_files, unknown = Columns(0), {}, False, np.ones(len(found.table), bool)
    if stored:
        items, rate = readable(stored.items, stored.unreadable), corpus.kind.common_rate(stored.items)
        same_files = stored.signature in signatures_at(found, corpus, rate and int(stored.items["rate"][0]))
        if same_files:
            unreadable = dict(stored.unreadable)
            unknown = np.array([name not in unreadable for (name,) in found.table.tuples("name")])
        else:
            stamps = texts(stamp.partition(" ")[0] for (stamp,) in items.tuples("stamp"))
            as_found = found.table.hashes("name", "stamp")
            items = items.take(places_in(as_found, items.assign(stamp=stamps).hashes("file", "stamp")) >= 0)
        kept = as_entries(items if "wide" in items else items.assign(stamp=stored.signature))
        unknown &= places_in(kept.hashes("file"), found.table.hashes("name")) < 0
    new = probing.probed(corpus.kind, found.files(unknown), unreadable, corpus.variable).assign(kept=DECODE)
    return Columns.joined([kept, new]), unreadable, same_files


def check_features(expected: list[str] | None, found: list[str] | None, where: str) -> None:
    if expected and found and expected != found:
        raise InputError(
            f"{where} has the features {listed(found)}, where {listed(expected)} are expected, in that order"
        )


def with_causes(unreadable: dict[str, str]) -> list[str]:
    lines = [f"  {name}: {cause}" for name, cause in sorted(unreadable.items())]
    return lines[:MOST_NAMED] + [f"  and {len(lines) - MOST_NAMED:,} more"] * (len(lines) > MOST_NAMED)


def check_readable(items: Columns, unreadable: dict[str, str], corpus: Corpus) -> None:
    if unreadable and (corpus.unreadable == "stop" or not len(items)):
        remedy = "Mend or remove them" + (", or set corpus.unreadable=skip" if len(items) else "")
        raise InputError("\n".join([f"{len(unreadable):,} file(s) cannot be read:", *with_causes(unreadable), remedy]))
    if not len(items):
        raise InputError(f"corpus.source: {listed(corpus.source)} holds no items")
    corpus.kind.check_alike(items)
