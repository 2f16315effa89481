"""What runs lastword on one machine: the roles in one process, and a Redis of its own."""
