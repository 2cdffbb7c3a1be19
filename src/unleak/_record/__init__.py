"""What the probe and the supervisor write down, and how it is read back."""
