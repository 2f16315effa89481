"""One module for each revision. None changes once it is released."""
