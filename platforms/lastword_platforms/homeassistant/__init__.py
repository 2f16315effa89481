"""Home Assistant, through its REST API."""
