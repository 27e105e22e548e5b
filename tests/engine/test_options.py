import codecs
import re
from pathlib import Path

import pytest
from support.refusals import refused

from dlshogi_py.engine import resources
from dlshogi_py.engine.options.table import OPTIONS
from dlshogi_py.engine.options.values import Options, read_option_file
from dlshogi_py.engine.resources import Resources
from dlshogi_py.engine.running_search import search_settings
from dlshogi_py.engine.search.settings import Exploration, SearchSettings
from dlshogi_py.engine.usi.replies import identity
from dlshogi_py.inference.fake import FakeEvaluator
from dlshogi_py.util.notes import reporting

ROOT = Path(__file__).parents[2]


def test_the_defaults_are_dlshogis():
    assert search_settings(Options(), 57) == SearchSettings()


def test_units_are_dlshogis():
    values = {"c_init": 200, "C_BASE_ROOT": 12_345, "C_fpu_reduction_root": 10, "Draw_Ply": 320}
    values |= {"Softmax_Temperature": 140, "Draw_Value_White": 600}
    assert search_settings(Options(values), 57) == SearchSettings(
        root=Exploration(1.16, 12_345, 0.1),
        inner=Exploration(2.0, 28_288, 0.27),
        temperature=1.4,
        draw_values=(0.5, 0.6),
        max_moves=320,
    )


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("Softmax_Temperature", "1740", "from 1 to 500, not '1740'"),
        ("MultiPV", "", "whole number"),
        ("MultiPV", "2.5", "whole number"),
        ("MultiPV", "9" * 5000, "whole number"),
        ("OwnBook", "yes", "true or false"),
        ("Precision", "int4", "one of auto, int8"),
        ("Devices", "all", "GPU numbers"),
        ("DNN_Model", "a\0b", "file name"),
        ("Random2_Ply", "1", "it is dlshogi's, and has no counterpart here"),
        ("UCT_NodeLimit", "1", "no option 'UCT_NodeLimit'; use USI_Hash"),
        ("DNN_Model2", "x", "use Devices"),
        ("Volume", "1", "no option 'Volume'$"),
        ("Thread", "1", "the nearest is Threads"),
    ],
)
def test_bad_options_are_refused_by_name(name, value, message):
    with refused(message):
        Options({name: value})


def test_a_name_without_its_prefix_is_pointed_to_the_option():
    with refused("the nearest is DNN_Batch_Size"):
        Options({"Batch_Size": 4})


@pytest.mark.parametrize("encode", ["utf-8", "utf-8-sig", "cp932", "utf-16"])
def test_option_files_as_editors_save_them(tmp_path, encode, notes):
    text = '; 設定\f1\r\n[engine]\r\n c_init = "130"  # tuned\r\nBook_File=定跡 1.db\r\n'
    text += "Volume=true\r\n"
    (tmp_path / "a.ini").write_bytes(codecs.encode(text, encode))
    values = dict(read_option_file(tmp_path / "a.ini"))
    assert values == {"C_init": 130, "Book_File": str(tmp_path / "定跡 1.db")}
    assert notes == [f"error: {tmp_path / 'a.ini'}, line 5: there is no option 'Volume'"]


@pytest.mark.parametrize("line", ["C_init=high", "C_init 130"])
def test_a_bad_line_is_named(tmp_path, line, notes):
    (tmp_path / "a.ini").write_text(f"MultiPV=2\n{line}\n")
    assert dict(read_option_file(tmp_path / "a.ini")) == {"MultiPV": 2}
    assert "a.ini, line 2" in notes[0]


def test_a_models_ini_sets_only_what_is_at_its_default(tmp_path):
    (tmp_path / "m.onnx.ini").write_text("C_init=130\nC_base=20000\nDNN_Model=other.onnx\n")
    resources = Resources(load=lambda *_: FakeEvaluator())
    chosen = Options({"DNN_Model": tmp_path / "m.onnx"})
    chosen.set("C_init", 144, firm=False)
    chosen.set("C_base", 30_000, firm=False)
    used = resources.loaded(chosen).options
    assert (used["C_init"], used["C_base"]) == (130, 30_000)
    assert used["DNN_Model"] == str(tmp_path / "m.onnx")
    chosen.set("DNN_Model", tmp_path / "n.onnx")
    assert resources.loaded(chosen).options["C_init"] == 144


def test_a_firm_value_wins_over_a_models_ini_even_at_its_default(tmp_path, notes):
    (tmp_path / "m.onnx.ini").write_text("C_init_root=200\nC_init=130\nC_base=20000\n")
    resources = Resources(load=lambda *_: FakeEvaluator())
    launched = Options({"DNN_Model": tmp_path / "m.onnx", "c_init_root": 116, "C_init": 150})
    chosen = launched.copy()
    chosen.set("C_init_root", 116, firm=False)  # a GUI sends back what the launcher gave
    chosen.set("C_init", 144, firm=False)  # and here its user has changed that
    used = resources.loaded(chosen).options
    assert (used["C_init_root"], used["C_init"], used["C_base"]) == (116, 144, 20_000)
    assert launched["C_init"] == 150
    assert notes[0].endswith("ini sets C_base=20000; your own value wins for C_init_root, C_init")


@pytest.mark.parametrize("preset", ["analysis.ini", "beginner.ini", "tournament.ini"])
def test_presets_name_real_options(preset):
    with reporting(notify=pytest.fail):
        assert dict(read_option_file(ROOT / "engine" / preset))


def test_the_manual_lists_every_option_with_its_default():
    rows = re.findall(
        r"(?m)^\| `(\w+)` \| (\S*) ?\|", (ROOT / "docs/playing.md").read_text("utf-8")
    )
    assert {name: text.lower() for name, text in rows} == {
        option.name: str(option.default).lower() for option in OPTIONS
    }


def read_ini(tmp_path, text):
    (path := tmp_path / "m.onnx.ini").write_text(text)
    with reporting(notify=(notes := []).append):
        return dict(read_option_file(path)), notes


def test_the_newer_dlshogis_names_are_converted_or_reported(tmp_path):
    values, (note,) = read_ini(
        tmp_path,
        "CPuct=2890\nCPuctBaseAtRoot=20000\nFpuValue=540 # tuned\npolicytemperature=1700\n"
        "CPuctFactor=2000\nFpuStrategyAtRoot=absolute\nFpuValueAtRoot=1000\n"
        "Threads=2\nTaskWorkers=4\nMinibatchSize=64\n",
    )
    assert values == {
        "C_init": 144,
        "C_base_root": 20_000,
        "C_fpu_reduction": 27,
        "Softmax_Temperature": 170,
        "DNN_Batch_Size": 64,
    }
    assert note.endswith(
        "have no meaning here: FpuStrategyAtRoot, FpuValueAtRoot, Threads, TaskWorkers"
    )


def test_in_a_file_with_both_sets_of_names_the_older_win(tmp_path):
    assert read_ini(tmp_path, "C_init=130\nCPuct=4000\n") == ({"C_init": 130}, [])
    assert read_ini(tmp_path, "Threads=2\n") == ({"Threads": 2}, [])


def test_a_newer_option_that_is_not_in_thousandths(tmp_path):
    values, (note,) = read_ini(tmp_path, "CPuct=2.88\n")
    assert not values and "CPuct must be a whole number from 0 to 10000, not '2.88'" in note
    values, (note,) = read_ini(tmp_path, "CPuct=3\n")
    assert not values and "in thousandths" in note
    with refused("use C_init, with the value divided by 20"):
        Options({"CPuct": 2880})


def test_what_guis_send_in_their_own_way_is_understood():
    options = Options({"OwnBook": "1", "ReuseSubtree": "0", "USI_MultiPV": "3"})
    assert (options["OwnBook"], options["ReuseSubtree"], options["MultiPV"]) == (True, False, 3)


@pytest.mark.parametrize("values", [{}, {"Precision": "fp32"}])
def test_a_combo_lists_its_default_first_and_once(values):
    combos = [line.split() for line in identity(Options(values)) if " type combo " in line]
    assert len(combos) == 4
    assert all(words[6] == words[8] not in words[9:] for words in combos)


def test_there_are_never_many_more_threads_than_cores(monkeypatch, notes):
    monkeypatch.setattr(resources, "available_cores", lambda: 4)
    options = Options({"Threads": 32, "UCT_Threads": 32})
    request = resources.request_for(options)
    assert (request.threads, request.lanes, len(notes)) == (4, 8, 2)
