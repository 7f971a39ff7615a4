"""Damaged exports end in a log or an InputError. SPECTRAREC_FUZZ_CASES sets a longer run."""

import faulthandler
import os
import random

import pytest

import spectrarec as sr
from tests.data.test_exports import EXPORTS
from tests.data.test_formats import SAVED_AS
from tests.data.test_misreads import ASKED, READ, TIMES

CASES = int(os.environ.get("SPECTRAREC_FUZZ_CASES", 600))
PIECES = [
    *(bytes([byte]) for byte in b'\0\r\n\t ",;|:{}[]-\\/.^$*%#\xff\xe9'),
    *b'"" NA null true 1e999 -1 0 nan 99999999999999999999999 2024-13-45 25:61'.split(),
    *b'{"a":[{}]} [[]]'.split(),
    *b"user item time quantity status rating label items order \xef\xbb\xbf \xc2\xb2".split(),
]
_GIVEN = [
    *SAVED_AS.values(),
    *TIMES.values(),
    *(c[0] for t in (EXPORTS, READ, ASKED) for c in t.values()),
]
SEEDS = [
    each if isinstance(each, bytes) else each.replace(" / ", "\n").encode()
    for each in _GIVEN
    if not isinstance(each, dict) and len(each) < 20_000
]


def damaged(rng):
    content = rng.choice(SEEDS)
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(content) + 1)
        end = start + rng.choice([0, 0, 1, 3, 12, 10**6])
        other = rng.choice(SEEDS)
        new = rng.choice([b"", *rng.choices(PIECES, k=4), other[rng.randrange(len(other)) :][:60]])
        content = content[:start] + new + content[end:]
    return content


@pytest.mark.filterwarnings("ignore::spectrarec.DataWarning")
def test_a_damaged_export_gives_a_log_or_a_message(tmp_path, capfd):
    read = 0
    for seed in range(CASES):
        (tmp_path / "log").write_bytes(content := damaged(random.Random(seed)))
        faulthandler.dump_traceback_later(120, exit=True)  # a hang ends the run
        try:
            read += len(sr.read_events(tmp_path / "log").net.to_frame()) >= 0
        except sr.InputError:
            pass
        except BaseException as error:
            pytest.fail(f"Case {seed} raised {error!r}: {content[:400]!r}")
        finally:
            faulthandler.cancel_dump_traceback_later()
        assert "panicked" not in capfd.readouterr().err, (seed, content[:400])
    assert CASES / 10 < read < CASES
