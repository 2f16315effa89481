"""How any list is read a page at a time, and only as far as its reader may see."""
