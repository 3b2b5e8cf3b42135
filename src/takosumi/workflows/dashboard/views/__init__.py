"""What the dashboard's pages read, where that spans records. Nothing here writes."""
