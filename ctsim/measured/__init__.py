"""Projections that a real scanner measured, from their files to a volume."""
