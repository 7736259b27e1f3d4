"""States in a form that can leave the process, for checkpoints and workers."""
