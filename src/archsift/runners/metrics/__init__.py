"""Reading the metrics that a training prints or logs."""
