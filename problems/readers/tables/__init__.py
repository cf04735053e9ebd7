"""Tables of measurements and of conditions."""
