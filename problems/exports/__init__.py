"""A chemistry step as source code for a user's own program."""
