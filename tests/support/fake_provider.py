"""Makes `webgpu` a FAKE provider: ONNX Runtime's CPU computes, behind adapters that tests name."""

from functools import partial

from dlshogi_py.inference.description import described
from dlshogi_py.inference.providers.adapters import Adapter
from dlshogi_py.inference.providers.backend import ProviderEvaluator
from dlshogi_py.inference.providers.description import Provider

CPU = "CPUExecutionProvider"


class FakeProvider:
    def __init__(self, monkeypatch):
        self.adapters = [Adapter("Fake Radeon", 0x1002), Adapter("Fake Arc", 0x8086)]
        self.runs = []  # the adapter and the rows of each batch
        self.spoil = lambda policy: policy
        self.description = provider = described("webgpu")
        answers = ProviderEvaluator._answers

        def spoilt(evaluator, index, slot, count):
            policy, value = answers(evaluator, index, slot, count)
            self.runs.append((index, count))
            return self.spoil(policy), value

        monkeypatch.setattr(ProviderEvaluator, "_answers", spoilt)
        for name, value in {
            "provider": CPU,
            "is_installed": lambda: True,
            "adapters": lambda: self.adapters,
            "select": partial(Provider.select, provider),
            "attach": lambda *_: [CPU],
        }.items():
            monkeypatch.setattr(provider, name, value)


def lose_the_device(policy):
    raise RuntimeError("[ONNXRuntimeError] : 1 : FAIL : a/b.cc:7 void f(int) the device is lost")
