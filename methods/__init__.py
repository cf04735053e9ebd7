"""How it is approximated. Each module here defines methods; `parts` holds what they share."""
