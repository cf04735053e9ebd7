"""What all tracks share in serving models that are made elsewhere."""
