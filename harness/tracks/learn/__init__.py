"""The learn track."""
