"""Many fits as independent tasks: grids, tuning and audits."""
