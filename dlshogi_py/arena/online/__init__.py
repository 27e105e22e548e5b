"""Playing on a server by the CSA protocol."""
