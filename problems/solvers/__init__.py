"""Ordinary solvers, and the reference solution that two of them must agree on."""
