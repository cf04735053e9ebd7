"""Data for models that are made elsewhere, and their scores. docs/outside.md has the files."""
