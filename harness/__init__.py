"""Plans, runs, scores, stores and reports. It names no method and no problem."""
