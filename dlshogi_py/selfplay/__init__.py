"""Games for training, played by the network's own search or by a teacher."""
