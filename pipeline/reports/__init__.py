"""What is written to `reports/`."""
