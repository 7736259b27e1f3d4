"""Everything that is drawn from a Result: text, JSON, pictures and the page."""
