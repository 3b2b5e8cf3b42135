"""What a plan, a state edit or a later state changes, as a reviewer is shown it."""
