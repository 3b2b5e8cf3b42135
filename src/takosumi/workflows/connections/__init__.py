"""Testing and rotating Connections, and warning before they expire."""
