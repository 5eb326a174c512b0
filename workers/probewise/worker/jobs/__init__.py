"""Jobs: the long work that runs in processes of its own, so that it never delays a case."""
