"""Many searches at once, each in a row of the same batches."""
