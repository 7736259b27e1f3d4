"""What users import: protocols, decorators, agents, networks and processes."""
