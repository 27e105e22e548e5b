"""Game records as text: KIF, KI2, CSA and USI lines."""
