"""Making data by search: self-play, `relabel` and `book`."""
