"""What the workers know of each other: heartbeats, settings, samples and providers' faults."""
