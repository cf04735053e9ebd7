"""Searches for the best settings of methods, on equal budgets and without any test score."""
