"""From records to curves and average precision, on the host."""
