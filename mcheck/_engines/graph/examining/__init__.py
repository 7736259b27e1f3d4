"""Cross-examines a finished search on real objects, before any property is said to hold."""
