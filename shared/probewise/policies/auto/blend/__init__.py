"""The blend: several models of whole rows, which teach the network and are then dropped."""
