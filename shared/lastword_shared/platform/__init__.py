"""What a platform implements, and the few tools that all platforms share."""
