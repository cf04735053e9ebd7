"""The step track."""
