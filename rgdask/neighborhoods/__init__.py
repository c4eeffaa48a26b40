"""Which values of a (band, row, column) signal make one vector, and the vectors of a signal."""
