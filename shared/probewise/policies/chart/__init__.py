"""The `chart` policy: a flow chart of plain questions, and the search that grows one."""
