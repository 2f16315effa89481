"""Comments on GitHub's issues."""
