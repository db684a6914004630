"""Files and frames in, logs and id maps out."""
