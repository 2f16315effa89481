"""A chat in the browser, which lastword hosts itself."""
