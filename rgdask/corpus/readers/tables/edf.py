"""EDF and BDF recordings. Voltages are given in microvolts, whatever each file states them in."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from rgdask.corpus.readers.base import Header
from rgdask.corpus.readers.tables.columns import TableColumns, rows_at_once
from rgdask.storage.reading import local_copy

# "Âµ" is UTF-8's micro sign as Latin-1 reads it, and "Î¼" its mu.
_MICROVOLTS = {"v": 1e6, "mv": 1e3, "uv": 1.0, "µv": 1.0, "âµv": 1.0, "î¼v": 1.0, "nv": 1e-3}
_TRIGGER = re.compile(
    r"(status|trig(gers?)?|sti(m(ulus)?)?|events?( ?markers?)?|markers?|mkr)[ _+-]?\d*", re.IGNORECASE
)
_STATED_RECORDS = slice(236, 244)  # of the header. It is -1 while a recording is still being written


@contextmanager
def _recording(url: str) -> Iterator[Any]:
    """Open a recording as its first bytes say, since BDF files are often named .edf."""
    import edfio

    with local_copy(url) as path:
        with open(path, "rb") as file:
            header = file.read(256)
        if not header.startswith((b"0", b"\xffBIOSEMI")):
            raise ValueError("it is not EDF or BDF" if header else "the file is empty")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="edfio")  # of a truncated file, which is refused below
            recording = (edfio.read_edf if header.startswith(b"0") else edfio.read_bdf)(path, header_encoding="latin-1")
        if recording.num_data_records < (stated := int(header[_STATED_RECORDS])):
            raise ValueError(f"the file is truncated: it holds {recording.num_data_records:,} of {stated:,} records")
        yield recording


def _unit_of(signal: Any) -> tuple[str, float]:
    """Return the unit that a signal is given in, and what its physical values are multiplied by for that."""
    unit = signal.physical_dimension.strip()
    return ("µV", _MICROVOLTS[unit.lower()]) if unit.lower() in _MICROVOLTS else (unit, 1.0)


def probe(url: str) -> list[Header]:
    with _recording(url) as recording:
        if not (signals := recording.signals):  # it holds annotations alone
            return []
        rows = recording.num_data_records * max(signal.samples_per_data_record for signal in signals)
        columns = TableColumns(
            names=[signal.label for signal in signals],
            triggers=[at for at, signal in enumerate(signals) if _TRIGGER.fullmatch(signal.label.strip())],
            units=[_unit_of(signal)[0] for signal in signals],
            rates=[signal.sampling_frequency for signal in signals],
        )
    rate = round(max(columns.rates))
    return [Header(rows, len(signals), wide=True, rate=rate, own_rate=rate, names=columns.as_text())]


def read(url: str, header: Header) -> Iterator[np.ndarray]:
    with _recording(url) as recording:
        signals = recording.signals
        for start in range(0, header.rows, rows_at_once(header)):
            values = np.full((min(rows_at_once(header), header.rows - start), header.columns), np.nan)
            for at, signal in enumerate(signals):
                length, rate = recording.num_data_records * signal.samples_per_data_record, signal.sampling_frequency
                if (stop := min(start + len(values), length)) > start:
                    values[: stop - start, at] = signal.get_data_slice(start / rate, stop / rate) * _unit_of(signal)[1]
            yield values
