"""What a metric writes during training. An output is any callable of a step and a `Result`."""
