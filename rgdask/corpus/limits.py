"""What no corpus may exceed. These are checked on what headers claim, before anything is laid out."""

MOST_ITEMS = 4_000_000
MOST_VALUES = 2**42
MOST_LAG = 65_536
MOST_STORED_SIDE = 2**18
RATES = range(100, 1_000_001)


def check_claim(rows: int, columns: int, rate: int = 0, items: int = 1) -> None:
    """Raise a ValueError, as for any file that cannot be read."""
    if items > MOST_ITEMS:
        raise ValueError(f"it claims {items:,} items, and the limit is {MOST_ITEMS:,}")
    if rate > RATES[-1]:
        raise ValueError(f"it claims a rate of {rate:,} Hz, and the limits are {RATES[0]} and {RATES[-1]:,}")
    if items * rows * columns > MOST_VALUES:
        raise ValueError(f"it claims {items * rows * columns:,} values, and the limit is {MOST_VALUES:,}")


def check_image_claim(rows: int, columns: int, items: int = 1) -> None:
    if max(rows, columns) > MOST_STORED_SIDE:
        raise ValueError(f"it claims {rows:,}×{columns:,} pixels, and the limit is {MOST_STORED_SIDE:,} a side")
    check_claim(rows, columns, items=items)
