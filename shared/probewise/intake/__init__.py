"""The one way into the inbox. HTTP, the stream and the connectors all hand their messages here."""
