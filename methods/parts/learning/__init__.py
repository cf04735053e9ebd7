"""What a plug-in for the learn track builds on."""
