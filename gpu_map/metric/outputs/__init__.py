"""What a metric writes during training."""
