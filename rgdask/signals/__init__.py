"""Filtering signals and cutting them into vectors. Every signal is (rows, columns); a sound has one column."""
