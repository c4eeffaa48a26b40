"""Lazy arrays, scikit-learn estimators and measures: thin adapters over the pipeline."""
