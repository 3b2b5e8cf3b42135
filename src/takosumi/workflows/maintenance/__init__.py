"""Looking after the installation as a whole."""
