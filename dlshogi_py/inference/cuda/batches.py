"""How the GPU back ends size their batches."""

DEFAULT_BATCH_SIZE = 128
DEFAULT_LANES = 2
SLOTS_A_LANE = 2  # one is gathered while the other is on the device


def padded_sizes(batch_size: int) -> list[int]:
    """A graph freezes its shapes, so a batch is padded up to the next of a few sizes."""
    return sorted({max(1, batch_size * eighths // 8) for eighths in (1, 2, 4, 6, 8)})
