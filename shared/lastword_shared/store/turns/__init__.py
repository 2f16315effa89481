"""A turn while it is written, followed, inspected, repaired and shed."""
