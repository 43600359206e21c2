"""How to compute: passes, fusion, tile shapes and memory, from shapes and limits alone."""
