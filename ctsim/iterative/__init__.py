"""Iterative reconstruction."""
