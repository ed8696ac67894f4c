"""Reading and validating params."""
