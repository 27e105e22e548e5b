import hashlib
from pathlib import Path

import pytest

from dlshogi_py import Engine, bundled
from dlshogi_py.calibration import pipeline
from dlshogi_py.engine.options.values import read_option_file
from dlshogi_py.inference import forms
from dlshogi_py.onnx_model.record import record_of
from dlshogi_py.util.errors import install_command


def test_the_int8_form_is_of_this_network_and_these_defaults():
    record = record_of(forms.bundled_int8())
    assert record["source_sha256"] == hashlib.sha256(bundled.NETWORK.read_bytes()).hexdigest()
    defaults = pipeline.CalibrationSettings()
    assert {name: record[name] for name in vars(defaults)} == vars(defaults) | {"data": []}


@pytest.mark.slow
def test_a_first_start_does_not_calibrate(tmp_path, monkeypatch):
    monkeypatch.setenv("DLSHOGI_PY_CACHE", str(tmp_path))
    monkeypatch.setattr(forms, "quantize", lambda *_, **__: pytest.fail("it calibrated"))
    with Engine() as engine:
        assert engine.info.precision == "int8"


def test_a_preset_is_found_from_any_folder_unless_the_user_has_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = Path("engine/analysis.ini")
    assert dict(read_option_file(name))["MultiPV"] == 5
    name.parent.mkdir()
    name.write_text("MultiPV=2")
    assert dict(read_option_file(name)) == {"MultiPV": 2}


def test_in_the_windows_zip_a_remedy_names_its_script(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.prefix", str(tmp_path / "python"))
    assert install_command("triton") == 'pip install ".[triton]" in the source folder'
    (tmp_path / "add-extra.bat").touch()
    assert install_command("triton") == rf".\add-extra.bat triton in {tmp_path}"
