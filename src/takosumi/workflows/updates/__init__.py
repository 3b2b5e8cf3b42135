"""Noticing a new commit, storing it as a SourceSnapshot, and updating the Capsules that follow it."""
