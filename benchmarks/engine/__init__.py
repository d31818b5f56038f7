"""File-to-file jobs, their cache, and the places that they run. Nothing here knows about CT."""
