"""Game records as text: KIF, KI2, BOD, CSA, JKF and USI lines."""
