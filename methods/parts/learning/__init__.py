"""What the methods of the learn track are made of."""
