"""The commands for whoever is on call. Each makes a report, and has a view of it as text."""
