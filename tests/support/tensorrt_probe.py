"""A program: prints what one of NVIDIA's modules offers, and how we report that it cannot start."""

import importlib
import json
import sys

from dlshogi_py.inference.tensorrt.module import TensorRt
from dlshogi_py.inference.tensorrt.plan import build_engine
from dlshogi_py.util.errors import UserError


def describe(owner):
    return {
        name: {
            "doc": getattr(member, "__doc__", None) or "",
            "settable": getattr(member, "fset", None) is not None,
        }
        for name in dir(owner)
        for member in [getattr(owner, name, None)]
    }


def refusal(action):
    try:
        action()
    except UserError as error:
        return str(error)
    return None


if __name__ == "__main__":
    module = importlib.import_module(sys.argv[1])
    classes = {name: x for name, x in vars(module).items() if isinstance(x, type)}
    classes["Severity"] = module.ILogger.Severity
    trt = TensorRt(module)
    module.ILogger.log(trt.logger, module.ILogger.Severity.ERROR, "through C++")
    report = {
        "version": module.__version__,
        "classes": {name: describe(x) for name, x in classes.items()},
        "strongly_typed": int(module.NetworkDefinitionCreationFlag.STRONGLY_TYPED),
        "heard": list(trt.errors),
        "refusals": [
            refusal(lambda: trt.create("Runtime")),
            refusal(lambda: build_engine(trt, b"", [1])),
        ],
    }
    print(json.dumps(report))
