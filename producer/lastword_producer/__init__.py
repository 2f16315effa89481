"""What makes events: ingress, the agent with its backends, and programs."""
