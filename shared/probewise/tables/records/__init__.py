"""What the readers of STDF and OpenHTF share. See docs/reference/test-records.md.

A reader fills a `Log` with what the tester wrote down. `columns` finds spec limits that give each
reading the tester's own verdict, and `table` checks that together they give each unit its own.
"""
