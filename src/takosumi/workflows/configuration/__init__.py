"""What a Capsule is configured with, and whether that fits its module, the server and policy."""
