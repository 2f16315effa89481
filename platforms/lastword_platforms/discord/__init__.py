"""Discord, through its REST API and its gateway."""
