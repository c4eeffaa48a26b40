"""The Python face of the transforms: scikit-learn, Dask and xarray in and out."""
