"""Workers on a Ray cluster. Games are handed out by number, so lost ones can be played again."""

import hashlib
import logging
import os
import socket
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, Generic
from urllib.parse import urlsplit

from dlshogi_py import __version__
from dlshogi_py.engine.options.values import MAX_INI_BYTES
from dlshogi_py.inference.loading.load import is_checkpoint
from dlshogi_py.jobs.tasks import TURN_SECONDS, Engines, Result, Totals, Turn, Worker, summed
from dlshogi_py.onnx_model.model import MAX_MODEL_BYTES, load_model, parse_model
from dlshogi_py.util.cache import cache_folder, note_use, trim_cache
from dlshogi_py.util.errors import UserError, first_line, quoted, require
from dlshogi_py.util.files import read_bytes, weights_file, write_whole
from dlshogi_py.util.notes import notify

# Makes a worker on a node. Its argument maps each model's path here to its copy on that node.
Maker = Callable[[Mapping[Path, Path]], Worker[Result]]
# For each model, the contents to send by suffix: "" is the model itself, and ".ini" its options.
Files = Mapping[Path, Mapping[str, bytes]]
_SCALE_SECONDS = 2.0
_MAX_LOSSES = 5  # of one game, or of workers in a row that never got ready


@dataclass(frozen=True)
class Needs:
    """What each worker reserves."""

    cores: int
    gpu: float = 0.0  # its share of one GPU, taken if the cluster has any
    most: int = 0  # workers; 0 is as many as fit
    gpu_required: bool = False  # then it waits for a GPU, and an autoscaler starts one
    cores_a_gpu: int = 0  # if more than `cores`: with a GPU it takes these, where nodes have them


def reserved_cores() -> int:
    """Of the worker that calls it."""
    ray: Any = require("ray", "ray")
    return max(1, int(ray.get_runtime_context().get_assigned_resources().get("CPU", 1)))


def model_files(paths: Iterable[Path]) -> Files:
    """Each model in one piece, with its .ini."""
    files = {}
    for path in paths:
        content = read_bytes(weights_file(path), MAX_MODEL_BYTES)
        proto = None if is_checkpoint(weights_file(path)) else parse_model(content)
        if proto and any(x.data_location == x.EXTERNAL for x in proto.graph.initializer):
            content = load_model(path).proto.SerializeToString()
        ini = Path(f"{path}.ini")
        files[path] = {"": content}
        if ini.is_file():
            files[path][".ini"] = read_bytes(ini, MAX_INI_BYTES)
    return files


@dataclass(frozen=True)
class _Ready:
    capacity: int
    engines: Engines
    node: str


class _Host(Generic[Result]):
    """The Ray actor. It returns a UserError, since Ray would wrap a raised one in a traceback."""

    def start(self, version: str, make: Maker[Result], files: Files) -> _Ready | UserError:
        if version != __version__:
            return UserError(f"it has dlshogi-py {__version__}, and not {version}")
        ray: Any = require("ray", "ray")
        if not ray.get_gpu_ids():
            # Ray hides GPUs only from workers that reserve one. The others would all open GPU 0.
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        try:
            self._worker = make({path: _stored(path.name, parts) for path, parts in files.items()})
        except UserError as error:
            return UserError(str(error))
        node = ray.get_runtime_context().get_node_id()
        return _Ready(self._worker.capacity, self._worker.engines, node)

    def exchange(self, numbers: Sequence[int]) -> Turn[Result] | UserError:
        try:
            return self._worker.exchange(numbers, 4 * TURN_SECONDS)
        except UserError as error:
            return UserError(str(error))


def _stored(name: str, parts: Mapping[str, bytes]) -> Path:
    """In the node's cache, by content, so that a killed worker leaves no second copy."""
    digest = hashlib.sha256(b"".join(parts.values())).hexdigest()[:32]
    path = cache_folder() / "sent" / digest / name
    for suffix, content in parts.items():
        note_use(copy := Path(f"{path}{suffix}"))
        if not copy.exists():
            write_whole(copy, content)
            trim_cache()
    return path


@dataclass(eq=False)
class _Member:
    """The pool's view of one worker."""

    actor: Any
    cores: int
    gpu: float  # the share that it reserves
    capacity: int = 0  # 0 until it is ready
    games: set[int] = field(default_factory=set)
    counts: dict[str, float] = field(default_factory=dict)


def _connect(ray: Any, address: str) -> None:
    if address != "auto":  # Ray would go on trying for minutes
        try:
            place = urlsplit(address if "://" in address else f"//{address}")
            if not place.hostname or not place.port:
                raise ValueError("write HOST:PORT, ray://HOST:PORT or auto")
            socket.create_connection((place.hostname, place.port), 10).close()
        except (OSError, ValueError) as error:
            raise UserError(f"no Ray cluster at {quoted(address)}: {first_line(error)}") from error
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except Exception as error:  # its exception types share no base class
        raise UserError(f"cannot join Ray at {quoted(address)}: {first_line(error)}") from error


def _workers_that_fit(node: Mapping[str, float], cores: int, gpu: float) -> int:
    by_cores = int(node.get("CPU", 0)) // cores
    return min(by_cores, int(node.get("GPU", 0)) * round(1 / gpu)) if gpu else by_cores


def _cores_of_a_worker(needs: Needs, nodes: Sequence[Mapping[str, float]], gpu: float) -> int:
    """Never so many that a GPU of the cluster would be left without a worker."""
    shares = [int(node.get("CPU", 0) // node["GPU"]) for node in nodes if node.get("GPU")]
    wanted = min([needs.cores_a_gpu, *filter(None, shares)]) if gpu and shares else 0
    return max(needs.cores, wanted)


class RayPool(Generic[Result]):
    """Keeps as many workers as the cluster has room for, as nodes come and go.

    While games wait, it asks for more workers than that. Ray keeps those pending, and pending
    demand is what makes an autoscaling cluster add nodes.
    """

    def __init__(
        self,
        address: str,
        make: Maker[Result],
        files: Files,
        needs: Needs,
        games: int,
        reserve: int = 1,
    ) -> None:
        """`games` is the most that it may be asked to play."""
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        self._ray: Any = require("ray", "ray")
        self._ours = not self._ray.is_initialized()
        if self._ours:
            _connect(self._ray, address)
        self._needs, self._reserve = needs, reserve
        self._start = (__version__, self._ray.put(make), self._ray.put(files))
        self._host = self._ray.remote(_Host)
        self._calls: dict[Any, _Member] = {}  # each member that is starting or playing has one
        self._members: list[_Member] = []
        self._gone = Totals(float)
        self._returned: deque[int] = deque()
        self._losses: Counter[int] = Counter()
        self._failed_starts, self._room, self._next_scaling = 0, -1, 0.0
        self._games_left, self._gpu_wanted = games, needs.gpu > 0
        self._nodes_without_gpu_back_end: set[str] = set()
        self.engines: list[Engines] = []

    @property
    def counts(self) -> Totals:
        return summed([self._gone, *(member.counts for member in self._members)])

    def wait_for_a_worker(self) -> None:
        while not self.engines:
            self._turn(iter(()))

    def work(self, numbers: Iterable[int]) -> Iterator[list[tuple[int, Result]]]:
        supply = iter(numbers)
        while self._waiting(supply, 1) or any(member.games for member in self._members):
            yield self._turn(supply)

    def _turn(self, supply: Iterator[int]) -> list[tuple[int, Result]]:
        try:
            if time.monotonic() > self._next_scaling:
                self._scale()
                self._next_scaling = time.monotonic() + _SCALE_SECONDS
            self._hand_out(supply)
            if not (calls := list(self._calls)):
                time.sleep(TURN_SECONDS)
                return []
            self._ray.wait(calls, timeout=TURN_SECONDS)
            answered = self._ray.wait(calls, num_returns=len(calls), timeout=0)[0]
            # One answer can end other workers, whose calls are then dropped.
            return [game for call in answered if call in self._calls for game in self._answer(call)]
        except (self._ray.exceptions.RayError, ConnectionError) as error:
            raise UserError(f"the Ray cluster failed: {first_line(error)}") from error

    def close(self) -> None:
        if self._ours:
            self._ray.shutdown()  # which ends its actors
        else:
            for member in self._members:
                self._ray.kill(member.actor)

    def _waiting(self, supply: Iterator[int], wanted: int) -> int:
        """How many games, up to `wanted`, are ready to be handed out."""
        self._returned.extend(islice(supply, max(0, wanted - len(self._returned))))
        return min(wanted, len(self._returned))

    def _nodes(self) -> list[Any]:
        return [node for node in self._ray.nodes() if node["Alive"]]

    def _scale(self) -> None:
        needs, nodes = self._needs, [node["Resources"] for node in self._nodes()]
        has_gpus = needs.gpu_required or any(node.get("GPU") for node in nodes)
        gpu = needs.gpu if self._gpu_wanted and has_gpus else 0.0
        cores = _cores_of_a_worker(needs, nodes, gpu)
        # Workers without a GPU would fill the cores of a GPU node that has just joined.
        for member in list(self._members):
            if member.gpu != gpu or (member.cores != cores and not member.capacity):
                self._remove(member)
        room = sum(_workers_that_fit(node, cores, gpu) for node in nodes)
        if room == 0 and self._room != 0:
            wanted = f"{cores} CPUs" + " and a GPU" * bool(gpu)
            notify(f"waiting for a node with {wanted} to join the cluster")
        self._room = room
        count = max(room, 1)
        if capacity := max((member.capacity for member in self._members), default=0):
            # Double the cluster at a time, but ask for no worker that would have no game.
            count = max(count, min(needs.most or 2 * count, self._games_left // capacity))
        count = min(count, needs.most or count)
        while len(self._members) < count:
            actor = self._host.options(num_cpus=cores, num_gpus=gpu).remote()
            self._members.append(member := _Member(actor, cores, gpu))
            self._calls[actor.start.remote(*self._start)] = member

    def _hand_out(self, supply: Iterator[int]) -> None:
        occupied = set(map(id, self._calls.values()))
        for member in self._members:
            if id(member) not in occupied:
                wanted = member.capacity * (1 + self._reserve) - len(member.games)
                more = [self._returned.popleft() for _ in range(self._waiting(supply, wanted))]
                member.games.update(more)
                if member.games:
                    self._calls[member.actor.exchange.remote(more)] = member

    def _answer(self, call: Any) -> list[tuple[int, Result]]:
        member, errors = self._calls.pop(call), self._ray.exceptions
        try:
            answer = self._ray.get(call)
        except errors.RayTaskError as error:
            raise UserError(f"a worker failed: {first_line(error.cause)}") from error
        except errors.RayError as error:
            self._lose(member, error)
            return []
        if isinstance(answer, UserError):
            raise UserError(f"on a worker: {answer}")
        if isinstance(answer, _Ready):
            member.capacity, self._failed_starts = answer.capacity, 0
            if member.gpu and not any(engine.on_gpu for engine in answer.engines):
                self._left_its_gpu_idle(answer)
            if member in self._members and answer.engines not in self.engines:
                self.engines.append(answer.engines)
            return []
        assert isinstance(answer, Turn)
        member.counts = answer.counts
        member.games.difference_update(number for number, _ in answer.finished)
        self._games_left -= len(answer.finished)
        return answer.finished

    def _left_its_gpu_idle(self, worker: _Ready) -> None:
        """Once no node can use its GPUs, give them back, and play on every core instead."""
        if worker.node not in self._nodes_without_gpu_back_end:
            self._nodes_without_gpu_back_end.add(worker.node)
            notes = dict.fromkeys(note for engine in worker.engines for note in engine.notes)
            cause = "; ".join(notes) or "is the tensorrt or triton extra installed there?"
            notify(f"node {worker.node[:8]} has a GPU but plays on its CPU: {cause}")
        with_gpus = {node["NodeID"] for node in self._nodes() if node["Resources"].get("GPU")}
        if with_gpus <= self._nodes_without_gpu_back_end and not self._needs.gpu_required:
            notify("no GPU of the cluster can be used, so the workers take CPUs only")
            self._gpu_wanted, self._next_scaling = False, 0.0
            for member in list(self._members):
                self._remove(member)

    def _remove(self, member: _Member) -> None:
        self._ray.kill(member.actor)
        self._members.remove(member)
        self._calls = {call: other for call, other in self._calls.items() if other is not member}
        self._gone = summed([self._gone, member.counts])
        self._returned.extendleft(sorted(member.games, reverse=True))

    def _lose(self, member: _Member, error: Exception) -> None:
        self._remove(member)
        self._gone["workers_lost"] += 1
        self._losses.update(member.games)
        self._failed_starts += member.capacity == 0
        lost_often = any(self._losses[number] >= _MAX_LOSSES for number in member.games)
        if lost_often or self._failed_starts >= _MAX_LOSSES + self._room:
            cause = str(error).strip().splitlines()[-1][:200]
            raise UserError(
                f"workers keep dying; is dlshogi-py installed on each node? Ray says: {cause}"
            )
        notify(f"a worker was lost; its {len(member.games)} games will be played again")
