"""Accounts and people: who may ask, what they have used, where their data is, and erasing it."""
