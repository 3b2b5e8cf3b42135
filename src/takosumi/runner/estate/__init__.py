"""Finding the stacks of a clone and their states, on the machine of the person who moves them."""
