"""Notifications: what calls for one, how it is worded, and the job that delivers it."""
