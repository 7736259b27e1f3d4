"""Text, JSON, diagrams and pages, all drawn from one result."""
