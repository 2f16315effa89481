"""What consumes events: delivery, its platforms and the watchdog."""
