"""`loop`: self-play, training and gating, generation after generation."""
