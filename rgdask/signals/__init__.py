"""Facts about stored values: flat regions, quantisation, clipping."""
