"""Where the live state is kept."""
