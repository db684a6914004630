"""The fitted model that users hold: raw ids in and out."""
