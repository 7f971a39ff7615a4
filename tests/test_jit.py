"""Compiled code: its cache, its notice, and the start-up of a model that needs no torch."""

import os
import subprocess
import sys

import pytest

CALLER = """
from spectrarec.jit import compiled
from spectrarec.helper import answer

@compiled
def call():
    return answer()
"""
HELPER = "from spectrarec.jit import compiled\n\n@compiled\ndef answer():\n    return {}\n"


def python(code, *arguments, **variables):
    command = [sys.executable, "-B", "-c", code, *map(str, arguments)]
    ended = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    assert not ended.returncode, ended.stderr
    return ended


@pytest.fixture
def call(tmp_path):
    """Runs two more modules of the package, from a folder of their own."""
    (tmp_path / "caller.py").write_text(CALLER)

    def run(answer, **variables):
        (tmp_path / "helper.py").write_text(HELPER.format(answer))
        code = "import sys, spectrarec; spectrarec.__path__.append(sys.argv[1]); "
        code += "from spectrarec.caller import call; print(call())"
        ended = python(code, tmp_path, **{"NUMBA_CACHE_DIR": ""} | variables)
        return int(ended.stdout), ended.stderr.count("Compiling")

    return run


def test_only_a_first_run_compiles_and_a_changed_callee_is_noticed(call):
    assert [call(1), call(1), call(2)] == [(1, 1), (1, 0), (2, 1)]


def test_a_read_only_install_caches_at_home_or_does_without(call, tmp_path):
    blocked = tmp_path / "__pycache__"
    blocked.touch()  # a file in the folder's place stops root too
    home = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(tmp_path / "home"))
    assert [call(1, **home), call(1, **home)] == [(1, 1), (1, 0)]
    assert call(1, **dict.fromkeys(home, str(blocked))) == (1, 1)


def test_the_default_model_loads_and_answers_without_torch(trained, tmp_path):
    assert "spectramb" in [source.name for source in trained("hybrid").sources]
    trained("hybrid").save(tmp_path)
    code = """
import sys, spectrarec as sr
from spectrarec.cli.main import app
from spectrarec.serving.app import create_app
model = sr.load(sys.argv[1])
model.recommend(explain=True, threads=2)
model.recommend("guest", events=[{"item_id": "tea-1", "behavior": "view"}])
model.export(sys.argv[1] + "/vectors")
sr.evaluate(model, {"user_id": ["user-1"], "item_id": ["tea-9"], "behavior": ["buy"]})
create_app(sys.argv[1])
app(["recommend", sys.argv[1], "--user", "user-1"], standalone_mode=False)
print("torch" in sys.modules)
"""
    assert python(code, tmp_path).stdout.split()[-1] == "False"


def test_after_its_warm_up_the_service_loads_no_more_code(trained, tmp_path):
    trained("hybrid").save(tmp_path)
    code = """
import sys
from fastapi.testclient import TestClient
from numba.extending import is_jitted
from spectrarec.serving.app import create_app
client = TestClient(create_app(sys.argv[1]))
def loaded():
    modules = [m for name, m in sys.modules.items() if name.startswith("spectrarec.")]
    return sum(len(f.signatures) for m in modules for f in vars(m).values() if is_jitted(f))
before, event = loaded(), {"item_id": "tea-1", "behavior": "cart"}
for user in ("user-1", "stranger"):
    for body in (
        {}, {"k": 1000, "explain": True}, {"allow": ["tea-2"]}, {"exclude_seen": "all"},
        {"at": "2026-01-20"}, {"events": [event, event | {"item_id": "?"}], "at": "last-event"},
    ):
        client.post("/v1/recommend", json=body | {"user_id": user}).raise_for_status()
client.get("/v1/items/tea-1/similar").raise_for_status()
print(before > 0, loaded() - before)
"""
    assert python(code, tmp_path).stdout.split() == ["True", "0"]
