"""Seconds for the steps that projections are made of, measured on one core of an AVX2 server."""

DECODE_A_VALUE = 25e-9
COPY_A_VALUE = 6e-9
FILTER_A_VALUE = 45e-9
MULTIPLY_AND_ADD = 2.8e-11
COUNT_A_VALUE = 1.5e-9
SORT_A_VALUE = 12e-9
HANDLE_A_VECTOR = 25e-9
FIND_NEIGHBOURS = 1.5e-7
WRITE_A_NAME = 3e-7
VISIT_AN_ITEM = 8e-5
MAKE_A_FIT = 2e-4
DIAGNOSE_A_FIT = 1e-3
PROJECT_A_VECTOR = 6e-7  # on all the axes of the diagnostics
RUN_A_TASK = 0.01


def product(d: int) -> float:
    """Of one vector with a square matrix."""
    return d * d * MULTIPLY_AND_ADD + HANDLE_A_VECTOR
