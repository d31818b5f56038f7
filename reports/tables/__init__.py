"""The tables of a report, each written as CSV, Markdown and LaTeX."""
