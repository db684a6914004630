"""What a rating model knows of a user and an item, from the past only."""
