"""What spans problems: methods by problems as a table, and speed-ups by size as a figure."""
