"""Game records, training files, and the samples in them."""
