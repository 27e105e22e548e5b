"""New policy and value labels for existing positions."""
