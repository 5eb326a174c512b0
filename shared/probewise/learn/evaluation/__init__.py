"""Cross-validates policies on a table, and reports what each would cost."""
