"""One file per next-item model. `names` has the table of them."""
