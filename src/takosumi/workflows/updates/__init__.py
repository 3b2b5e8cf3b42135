"""Noticing a new commit, storing its snapshot, and updating the Capsules that follow it."""
