"""A PyTorch module as a family of models; start reading in `family.py`. Nothing else in the package imports PyTorch."""
