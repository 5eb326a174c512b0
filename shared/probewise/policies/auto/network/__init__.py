"""The network, which gives the chance of each label from any set of known values."""
