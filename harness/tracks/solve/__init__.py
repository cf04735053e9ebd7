"""The solve track."""
