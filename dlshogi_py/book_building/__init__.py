"""Growing an opening book by search."""
