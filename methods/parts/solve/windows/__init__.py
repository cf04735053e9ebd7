"""What the PINNs that march over windows of time are made of."""
