"""A Workspace file: reading it, writing it, and bringing a Workspace to it."""
