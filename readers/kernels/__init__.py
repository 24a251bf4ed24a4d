"""Fused kernels for the layers: one package an operation, each with a plain `reference` module.

A kernel computes the same function as its reference, up to floating-point rounding.
"""
