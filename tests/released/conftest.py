collect_ignore = ["write_files.py"]  # a script, for the released code
