"""Methods that start from the projections."""
