"""Many configurations over the same data: studies and tuning."""
