"""Entropies and k-nearest-neighbour multi-information of NumPy arrays, component-major."""
