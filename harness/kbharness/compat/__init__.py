"""Every use of a private name of torch, Triton or JAX.

`probe` lists those names and checks them as the harness starts. Importing this package, or its
modules `probe`, `devices`, `operators`, `triton` and `jax`, imports none of the three libraries.
"""
