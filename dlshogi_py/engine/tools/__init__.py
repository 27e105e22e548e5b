"""Commands built on the engine: reviewing a game, `launcher` and `bench`."""
