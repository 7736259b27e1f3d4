"""What all reports share: wording, colour, differences between states and the exit status."""
