"""Applying a reviewed plan: `job` runs it, `outcome` reads it, `commit` records."""
