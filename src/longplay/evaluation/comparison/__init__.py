"""Train several models on one split, score them alike, and pick one."""
