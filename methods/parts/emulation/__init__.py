"""What the emulators are made of."""
