"""What the PINNs are made of."""
