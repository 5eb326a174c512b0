"""A station's unit, stored as one record in the event that opens its case.

Such a case is *compact*. `recording` makes the record, and `folding` gives the case's state.
`expanding` derives the events that the state machine would have written. They are stored only once
the case gets another input, since a later event needs the hash of the one before it.
"""
