"""What consumes events: delivery and the watchdog."""
