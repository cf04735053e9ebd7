"""Where and how runs are carried out. Nothing here decides a score."""
