"""Pairing and wording changed values, for the server, the commands and the client alike."""
