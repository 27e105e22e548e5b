"""What knows nothing of shogi: errors, files, recipes, notes, signals."""
