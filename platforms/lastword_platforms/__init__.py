"""One folder for each platform, with all that knows about it."""
