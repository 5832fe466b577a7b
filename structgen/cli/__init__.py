"""The command line: each module parses, calls the library and prints.

Commands call the package's public names, which load on first use, and import anything else inside
their bodies. So `--help` loads neither JAX nor NumPy.
"""
