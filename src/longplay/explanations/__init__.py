"""Why this item, for this user. Every effect is measured on the model itself."""
