"""Models that count or factorise, and need no gradient descent."""
