"""The forms of a report that a person reads: the terminal, the page, Markdown and pictures."""
