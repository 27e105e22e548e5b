"""What the pool asks of Ray, against a FAKE of its scheduler. No node here has a real GPU."""

import os
from collections import Counter
from itertools import count
from types import SimpleNamespace

import pytest

from dlshogi_py.arena.match_settings import Cluster
from dlshogi_py.engine.identity import Identity
from dlshogi_py.generate.selfplay.settings import SelfplaySettings
from dlshogi_py.jobs import gpu_sharing, ray_pool
from dlshogi_py.jobs.ray_pool import Needs, RayPool
from dlshogi_py.jobs.tasks import Turn, run_tasks
from dlshogi_py.usi_client.spec import parse_spec
from dlshogi_py.util.notes import ignore


class FakeRay:
    """An actor waits until a node has room. Each such actor makes it add one of `spare` nodes."""

    exceptions = SimpleNamespace(RayError=LookupError, RayTaskError=KeyError)

    def __init__(self, nodes, spare):
        self.machines, self.spare = list(nodes), list(spare)
        self.actors, self.current = [], None
        self.games = Counter()  # by the share of a GPU that their worker had reserved
        self._turns = count()

    def is_initialized(self):
        return True

    def put(self, value):
        return value

    def nodes(self):
        assert next(self._turns) < 5000, "the pool waits for ever"
        return [
            {"Alive": True, "NodeID": str(n), "Resources": x} for n, x in enumerate(self.machines)
        ]

    def get_runtime_context(self):
        return SimpleNamespace(get_node_id=lambda: str(self.current.node))

    def get_gpu_ids(self):
        return [0] * (self.current.asks["GPU"] > 0)

    def remote(self, kind):
        def options(num_cpus, num_gpus):
            actor = Actor(kind(), {"CPU": num_cpus, "GPU": num_gpus})
            return SimpleNamespace(remote=lambda: self.actors.append(actor) or actor)

        return SimpleNamespace(options=options)

    def kill(self, actor):
        self.actors.remove(actor)

    def wait(self, calls, timeout, num_returns=1):
        for actor in (actor for actor in self.actors if actor.node is None):
            actor.node = next((n for n in range(len(self.machines)) if self._fits(actor, n)), None)
            if actor.node is None and self.spare:
                self.machines.append(self.spare.pop(0))
                break
        return [call for call in calls if call.actor.node is not None], []

    def _fits(self, actor, node):
        there = [other for other in self.actors if other.node == node] + [actor]
        has = self.machines[node]
        return all(sum(x.asks[key] for x in there) <= has.get(key, 0) for key in actor.asks)

    def get(self, call):
        self.current = call.actor
        return call()


class Actor:
    def __init__(self, host, asks):
        self.host, self.asks, self.node = host, asks, None

    def __getattr__(self, method):
        def remote(*arguments):
            def call():
                return getattr(self.host, method)(*arguments)

            call.actor = self
            return call

        return SimpleNamespace(remote=remote)


@pytest.fixture
def play(monkeypatch, notes):
    """A node with "broken" has no GPU back end that loads."""
    monkeypatch.setattr(ray_pool, "_SCALE_SECONDS", -1)
    monkeypatch.setattr(ray_pool, "TURN_SECONDS", 0)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")

    def play(needs, nodes, spare=(), games=60):
        ray, done = FakeRay(nodes, spare), []
        monkeypatch.setattr(ray_pool, "require", lambda *_: ray)

        def make(copies):
            share, broken = ray.current.asks["GPU"], "broken" in ray.machines[ray.current.node]
            said = ("not using tensorrt: it is broken",) * broken

            def exchange(numbers, seconds):
                ray.games[share] += len(numbers)
                return Turn([(n, n) for n in numbers], {})

            engine = Identity(notes=said, on_gpu=share > 0 and not broken)
            return SimpleNamespace(capacity=1, engines=(engine,), exchange=exchange)

        pool = RayPool("auto", make, {}, needs, games, reserve=0)
        run_tasks(pool, range(games), ignore, done.extend, str)
        assert sorted(number for number, _ in done) == list(range(games))
        assert not pool.counts["workers_lost"]
        ray.running = [actor.asks["GPU"] for actor in ray.actors if actor.node is not None]
        return ray, notes

    return play


HEAD, CPUS, GPU = {"CPU": 0}, {"CPU": 4}, {"CPU": 4, "GPU": 1}


def test_a_cluster_with_no_workers_grows_while_games_wait(play):
    ray, notes = play(Needs(2), [HEAD], [CPUS] * 3)
    assert "waiting for a node with 2 CPUs" in notes[0]
    assert len(ray.running) == 6


@pytest.mark.parametrize(("most", "games"), [(2, 60), (0, 2)])
def test_no_node_is_added_for_workers_that_are_not_wanted(play, most, games):
    assert len(play(Needs(2, most=most), [HEAD], [CPUS] * 3, games)[0].spare) == 2


def test_a_gpu_back_end_waits_for_a_gpu(play):
    ray, notes = play(Needs(1, 1, gpu_required=True), [CPUS], [GPU])
    assert "and a GPU" in notes[0] and ray.games == {1: 60}


def test_a_gpu_that_joins_is_not_left_to_workers_without_one(play):
    assert play(Needs(1, 1), [HEAD], [GPU])[0].games == {1: 60}


def test_gpus_that_cannot_be_used_are_given_back_with_the_reason(play):
    ray, notes = play(Needs(1, 1), [GPU | {"broken": 1}] * 2)
    assert (ray.running, ray.games[0]) == ([0] * 8, 60)
    assert "has a GPU but plays on its CPU: not using tensorrt: it is broken" in notes[0]


def test_one_bad_node_does_not_cost_the_other_gpus(play):
    ray, notes = play(Needs(1, 1), [GPU | {"broken": 1}, GPU])
    assert ray.running == [1, 1]
    assert any("one worker runs" in note for note in notes)


@pytest.mark.parametrize(
    ("threads", "nodes", "cores"),
    [
        (0, [{"CPU": 16, "GPU": 2}], [4, 4]),
        (0, [{"CPU": 16, "GPU": 1}, {"CPU": 4, "GPU": 2}], [2, 2, 2]),
        (1, [GPU], [1]),
        (0, [CPUS], [1] * 4),
    ],
)
def test_self_play_takes_the_cores_that_feed_a_gpu(play, threads, nodes, cores):
    ray = play(SelfplaySettings(threads=threads).cluster_needs(), nodes)[0]
    assert [actor.asks["CPU"] for actor in ray.actors if actor.node is not None] == cores


@pytest.mark.parametrize(("share", "visible"), [(0, ""), (1, "0")])
def test_a_worker_that_reserves_no_gpu_sees_none(play, share, visible):
    play(Needs(1, share), [GPU])
    assert os.environ["CUDA_VISIBLE_DEVICES"] == visible


def pair(text):
    return [parse_spec(text, None)] * 2


@pytest.mark.parametrize(
    ("spec", "games_a_gpu", "running"),
    [
        ("nodes=9", 0, [0.25] * 4),
        ("byoyomi=9", 0, [1]),
        ("byoyomi=9", 3, [1 / 3] * 3),
        ("nodes=9 option.Backend=TensorRT", 2, [0.5] * 2),
        ("nodes=9 option.Backend=native", 0, [0] * 4),
    ],
)
def test_games_by_nodes_share_a_gpu(play, spec, games_a_gpu, running):
    needs = Cluster("auto", 0, games_a_gpu).needs(pair(spec))
    assert play(needs, [GPU])[0].running == running


def test_one_machines_games_are_limited_by_its_gpus_and_spread_over_them(monkeypatch):
    monkeypatch.setattr(gpu_sharing, "usable_gpus", lambda: 2)
    specs = ("nodes=9", "nodes=9 option.Devices=1", "nodes=9 option.Backend=native")
    assert [gpu_sharing.games_that_fit(pair(spec), 64) for spec in specs] == [8, 4, 64]
    spread = [gpu_sharing.device_options(pair(spec), 3) for spec in specs]
    assert spread == [[{"Devices": n} for n in "010"], [{}] * 3, [{}] * 3]
