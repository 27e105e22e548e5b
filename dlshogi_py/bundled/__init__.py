"""The files that come with the engine; CARD.md describes them."""

from pathlib import Path

NETWORK = Path(__file__).with_name("network.onnx")
WEIGHTS = Path(__file__).with_name("resnet4x96_fcl32_relu.npz")  # NETWORK's, to train from
POSITIONS = Path(__file__).with_name("calibration.hcp")
BENCH = Path(__file__).with_name("bench.sfen")
