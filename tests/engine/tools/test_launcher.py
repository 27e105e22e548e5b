from dlshogi_py.engine.tools.launcher import _launcher_text


def test_nothing_in_a_batch_file_reads_the_guis_commands_before_the_engine():
    lines = _launcher_text(["--model", "100%.onnx"], windows=True).decode().split("\r\n")
    assert lines[2] == "chcp 65001 <nul >nul"
    assert lines[3].endswith('"usi" "--model" "100%%.onnx"')
