"""Self-contained HTML pages and Matplotlib figures, built from plain data.

User-supplied text enters a page only through the template, which escapes it.
"""
