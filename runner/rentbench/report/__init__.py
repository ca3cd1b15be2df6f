"""The wording of a report, and the terminal, page, Markdown, CSV and workbook that show it."""
