"""Model providers: a request goes in, and text comes out as the model writes it."""
