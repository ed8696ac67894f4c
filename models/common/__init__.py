"""What the models share: their inputs, their interface and masked layers."""
