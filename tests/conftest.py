import functools
import json
import os
import shutil
from pathlib import Path

import pytest
import torch

import spectrarec as sr
from spectrarec.cli.main import main
from spectrarec.threads import limit_new_pools
from tests.support import boutique, quick

# The tests themselves run in parallel.
limit_new_pools(1)
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def shop():
    return sr.simulate_shop(users=240, items=200, events_per_user=30, seed=1)


@pytest.fixture(scope="session")
def split(shop):
    return sr.leave_last_out(shop)


@pytest.fixture(scope="session")
def trained(split):
    """Each model is trained once. Tests must not change it."""
    return functools.cache(lambda name: quick(name).fit(split.before_test))


@pytest.fixture(scope="session")
def stocked():
    """The default model, with orders and a catalogue."""
    log, items = boutique()
    return quick("hybrid", epochs=8, examples=3000).fit(log, items=items)


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("SPECTRAREC_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("SPECTRAREC_DATA does not name a folder of real data")
    return Path(folder)


@pytest.fixture
def page():
    """A page in Chromium. A console error, or a request beyond this machine, fails the test."""
    from playwright.sync_api import sync_playwright

    faults = []

    def admit(route):
        if route.request.url.startswith(("http://127.0.0.1:", "file:")):
            return route.continue_()
        faults.append(route.request.url)
        return route.abort()

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.route("**/*", admit)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.faults = faults
        yield page
    assert not faults


class Finished:
    def __init__(self, code, out, err):
        # sys.exit prints a message only when it really ends the process.
        self.failed, self.out = bool(code), out
        self.err = err + (code if isinstance(code, str) else "")

    @property
    def json(self):
        assert not self.failed, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command in this process and in a scratch folder. A traceback fails the test."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return Finished(ended.value.code, *capsys.readouterr())

    return run
