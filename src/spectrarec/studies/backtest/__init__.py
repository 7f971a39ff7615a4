"""What lists would have held in the past, told for someone who is not a data scientist."""
