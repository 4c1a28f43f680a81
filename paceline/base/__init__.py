"""What any layer may use: errors, logs, durations and other plumbing that knows nothing of jobs."""
