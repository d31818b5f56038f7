"""The figures of a report, each saved as PDF and PNG."""
