"""The report's tables, in one form for the page, the Markdown file and the terminal."""
