"""The product's programs under the real TPU and GPU compilers, on a machine with neither."""
