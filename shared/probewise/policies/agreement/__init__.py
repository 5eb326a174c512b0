"""The `agreement` policy: stop once a validated classifier would very likely agree."""
