import importlib.util

import pytest
from helpers import ROOT


def test_an_interrupted_set_up_carries_on_and_a_complete_one_does_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    spec = importlib.util.spec_from_file_location("bootstrap", ROOT / "env/bootstrap.py")
    bootstrap = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(bootstrap)
    calls = []

    def first():
        calls.append("first")
        bootstrap.PREFIX.mkdir()

    def second():
        calls.append("second")
        if calls.count("second") == 1:
            raise KeyboardInterrupt

    def tools():
        calls.append("tools")

    bootstrap.STEPS = [(step, step.__name__) for step in (first, second, tools)]
    with pytest.raises(KeyboardInterrupt):
        bootstrap.prepare(with_training_tools=False)
    for with_training_tools in (False, False, True, True):
        bootstrap.prepare(with_training_tools)
    assert calls == ["first", "second", "second", "tools"]
