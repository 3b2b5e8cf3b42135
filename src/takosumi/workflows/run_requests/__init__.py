"""Asking for a plan or an apply. Each checks, records a Run and enqueues its job."""
