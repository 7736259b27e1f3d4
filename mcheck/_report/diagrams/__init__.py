"""Pictures of a trace, drawn with Graphviz."""
