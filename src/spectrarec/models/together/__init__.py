"""What completes a cart."""
