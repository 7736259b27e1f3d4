"""What `mcheck bench` found, as tables, JSON and plots."""
