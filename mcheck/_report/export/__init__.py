"""Files for other tools: JSON, Mermaid, ITF, GraphML, and the files saved with a counterexample."""
