"""Values as terms, and terms as values again."""
