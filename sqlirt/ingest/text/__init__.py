"""Numbers and dates that were written as text, for files and tables alike."""
