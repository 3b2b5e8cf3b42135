"""Other services that the server calls: forges, and where notifications go."""
