"""What users declare: protocols, properties, agents, tools and processes, and the rules that they become."""
