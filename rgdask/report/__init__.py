"""From a stored result, and nothing else, to a table, figures and a page."""
