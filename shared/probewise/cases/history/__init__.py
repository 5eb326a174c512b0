"""How events are written down: hashed into a chain, and told in plain words."""
