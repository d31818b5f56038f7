"""One table or figure, laid out as a user asks, for their own paper."""
