"""What a run gives back, and the files that it is saved in."""
