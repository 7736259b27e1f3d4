"""What the hooks in rewritten code do: switch threads, and note what each step touches."""
