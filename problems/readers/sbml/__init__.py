"""SBML models."""
