"""What only the dashboard needs: its forms' use cases, and what its pages read."""
