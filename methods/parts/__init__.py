"""Networks, trainers and integrators that methods share."""
