"""A file per track: what its methods are given, and how they are scored."""
