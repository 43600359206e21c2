"""What to compute: immutable nodes, type rules, regions, and the storage protocols."""
