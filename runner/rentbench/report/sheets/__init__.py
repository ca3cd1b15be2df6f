"""The forms of a report that have rows and columns: CSV files, the workbook and DataFrames."""
