"""`probewise demo`: a bundled table, a simulated lab, and the real stack."""
