"""The sinks of the journal, which the watchdog runs."""
