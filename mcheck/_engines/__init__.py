"""The searches, and the options and limits that they share."""
