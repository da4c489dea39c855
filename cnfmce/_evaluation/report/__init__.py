"""Tables for the terminal, and HTML reports."""
