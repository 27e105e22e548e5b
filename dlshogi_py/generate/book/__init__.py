"""`book`: growing an opening book by search."""
