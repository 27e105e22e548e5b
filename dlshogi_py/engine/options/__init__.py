"""The USI options: their table, their values and the files that hold them."""
