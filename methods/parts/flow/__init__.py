"""What a plug-in for the step track builds on."""
