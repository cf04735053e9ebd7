"""The parts of `crnn`: its network of mass-action steps, and the search for its weights."""
