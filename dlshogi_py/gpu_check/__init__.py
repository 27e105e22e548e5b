"""`gpu-check`: tests and times everything that needs a GPU."""
