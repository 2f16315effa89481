"""Email, through SMTP."""
