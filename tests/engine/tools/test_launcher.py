from dlshogi_py.engine.tools.launcher import _launcher_text


def test_nothing_in_a_batch_file_reads_the_guis_commands_before_the_engine():
    lines = _launcher_text(["--model", "100%.onnx"], "C:/", windows=True).decode().split("\r\n")
    assert lines[2] == "chcp 65001 <nul >nul"
    assert lines[3].endswith('"usi" "--model" "100%%.onnx"')


def test_a_batch_file_spells_out_no_japanese_that_its_own_path_has():
    files = ["C:\\将棋\\models\\a.onnx", "C:\\将棋\\設定.ini", "C:\\b.ini"]
    text = _launcher_text(files, "C:\\将棋\\エンジン", windows=True).decode()
    assert text.endswith(f'"%~dp0..\\models\\a.onnx" "{files[1]}" "{files[2]}"\r\n')
