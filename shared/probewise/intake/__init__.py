"""The one way into the inbox. HTTP, the stream and the connectors all hand their messages here.

`pipeline` has the steps in order. `stages` has what a message becomes at each.
"""
