"""What every running role has: its loop, probes, logs and metrics."""
