"""What produces an answer: the built-in tool loop, or an outside agent over AG-UI."""
