"""The default model's reading, training and updating, over shards of users."""

import os
import signal
from dataclasses import dataclass, replace
from functools import partial

import pytest
from polars.testing import assert_frame_equal

import spectrarec as sr
from spectrarec.cluster.reading import NotDivisibleError, read_sharded
from spectrarec.cluster.updating import merged_by_shards
from spectrarec.cluster.workers import ShardWorkers, shard_workers
from spectrarec.data.reading.options import ReadOptions
from spectrarec.models.saving import forgotten_in
from spectrarec.models.updating import Update
from tests.cluster.conftest import exposed_sockets
from tests.support import quick

pytestmark = pytest.mark.slow


@pytest.fixture
def workers(cluster, tmp_path):
    with shard_workers(cluster, tmp_path / "scratch", 3) as opened:
        yield opened


@pytest.fixture(scope="module")
def orders():
    """With orders, prices and returns."""
    return sr.demo_shop(users=300, days=120)


def assert_same_events(found, expected):
    assert (found.behaviors, found.items.text) == (expected.behaviors, expected.items.text)
    assert_frame_equal(found.to_frame(), expected.to_frame(), check_row_order=False)


def read(workers, *files, **options):
    return read_sharded(workers, files, ReadOptions(**options), forgotten_in(None)).log


def test_files_are_read_as_on_one_machine(workers, orders, tmp_path):
    events = orders.to_frame().sample(fraction=1, shuffle=True, seed=0)
    events[:4000].write_csv(first := tmp_path / "first.csv")
    events[4000:].write_parquet(second := tmp_path / "second.parquet")
    assert_same_events(read(workers, first, second), sr.read_events([first, second]))
    assert exposed_sockets() == []  # with Ray Data's processes


def test_each_way_to_write_an_id_is_one_user(workers, tmp_path):
    rows = [f"{form % n},tea{m},buy" for n in range(40) for m, form in enumerate(("%d", " %d.0"))]
    (path := tmp_path / "ids.csv").write_text("\n".join(["user_id,item_id,behavior", *rows]))
    assert_same_events(log := read(workers, path), sr.read_events(path))
    assert len(log.users) == len(sr.read_events(path).users)


@pytest.mark.parametrize(
    ("header", "last", "why"),
    [
        ("user_id,item_id,anonymous_id", "7,tea,cookie", "anonymous ids link"),
        ("user_id,item_id,timestamp", "7,tea,soon", "could not be read alone|parts differ"),
    ],
)
def test_what_a_part_cannot_decide_is_left_to_one_machine(workers, tmp_path, header, last, why):
    rows = [f"{n},tea,{1_700_000_000 + n}" for n in range(1, 40)]
    (path := tmp_path / "events.csv").write_text("\n".join([header, *rows, last]))
    with pytest.raises(NotDivisibleError, match=why):
        read(workers, path)


def test_an_update_merges_as_on_one_machine(workers, orders):
    events = orders.to_frame().sort("timestamp")
    log, nobody = sr.read_events(events[:6000]), forgotten_in(None)
    given = nobody, events[5000:], None, ReadOptions()  # some are known already
    sharded = Update.of(workers.holding(log), *given, merged_by_shards)
    whole = Update.of(log, *given)
    assert sharded.counts == whole.counts
    assert whole.counts["new_users"]
    assert whole.counts["known_events"]
    assert_same_events(sharded.log, whole.log)


@dataclass(frozen=True, eq=False)
class Mortal(ShardWorkers):
    """A worker is killed at the start of the twentieth task."""

    def map(self, work, tasks, on_disk=False):
        return super().map(partial(die_once, self.scratch / "tasks", work), tasks, on_disk)


def die_once(tally, work, task):
    with tally.open("ab", buffering=0) as file:
        file.write(b".")
        if file.tell() == 20:
            os.kill(os.getpid(), signal.SIGKILL)
    return work(task)


@pytest.mark.parametrize("sample", [4000, 100_000])
def test_training_is_as_good_as_on_one_machine_even_if_a_worker_dies(workers, orders, sample):
    split = sr.leave_last_out(orders)

    def fitted(log):
        return quick("hybrid", sample_events=sample).fit(log)

    sharded = fitted(workers.holding(split.before_test))
    mortal = Mortal(workers.cluster, workers.scratch, workers.shards)
    assert fitted(mortal.holding(split.before_test)).recommend().equals(sharded.recommend())
    assert (workers.scratch / "tasks").stat().st_size > 20
    alone = fitted(replace(split.before_test))
    figures = [sr.evaluate(model, split.test)["ndcg@10"] for model in (sharded, alone)]
    assert figures[0] == pytest.approx(figures[1], abs=0.02)
