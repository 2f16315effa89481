"""What makes events: ingress, the agent, its providers and the publisher."""
