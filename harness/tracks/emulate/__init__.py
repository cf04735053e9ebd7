"""The emulate track."""
