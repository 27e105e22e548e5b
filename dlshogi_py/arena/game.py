"""Plays one game between two running engines."""

import time
from collections.abc import Sequence
from contextlib import suppress

from dlshogi_py.arena.referee import FAULTS, Referee
from dlshogi_py.usi_client.client import EngineFault
from dlshogi_py.usi_client.managed_engine import ManagedEngine
from dlshogi_py.util.errors import UserError

_STOP_SECONDS = 2.0  # an engine that is late but answers `stop` within this has not hung


def play_game(engines: Sequence[ManagedEngine], referee: Referee, patience: float) -> None:
    """`engines` are Black's and White's, both ready. `patience` limits a move that has no clock."""
    guesses: list[str | None] = [None, None]  # the move that each is pondering on
    while referee.result is None:
        side = referee.side
        try:
            guesses[side] = _take_turn(engines[side], referee, guesses[side], patience)
        except EngineFault as fault:
            referee.forfeit(side, fault.cause)

    result = referee.result
    for side, engine in enumerate(engines):
        if result.reason in FAULTS and side != result.winner:
            engine.stop()
            continue
        verdict = "draw" if result.winner is None else "win" if side == result.winner else "lose"
        engine.client.send(*(["stop"] if guesses[side] else []), f"gameover {verdict}")
        if guesses[side]:
            with suppress(EngineFault):  # the next `isready` meets it again, and restarts it
                engine.client.wait_for("bestmove", time.monotonic() + _STOP_SECONDS)


def _take_turn(
    engine: ManagedEngine, referee: Referee, guess: str | None, patience: float
) -> str | None:
    client, side, allowance = engine.client, referee.side, referee.allowance()
    started = time.monotonic()
    deadline = started + (patience if allowance is None else allowance)
    if guess is not None and guess == referee.board.moves[-1]:
        client.send("ponderhit")
    else:
        if guess is not None:
            client.send("stop")
            if client.wait_for("bestmove", deadline + _STOP_SECONDS) is None:
                raise EngineFault("hang")
        while client.receive(0) is not None:  # drop any reply that came before this `go`
            pass
        client.send(referee.board.usi(), f"go {referee.go_arguments(side)}")

    reply = client.wait_for("bestmove", deadline)
    if reply is None:
        client.send("stop")
        if allowance is None or not client.wait_for("bestmove", time.monotonic() + _STOP_SECONDS):
            raise EngineFault("hang")
        referee.forfeit(side, "time")
        return None
    _, move, _, guess = [*reply.words, "", "", ""][:4]
    referee.play(move, max(reply.when - started, 0), reply.found.score, reply.found.nodes)
    if referee.result is not None or not engine.spec.ponder:
        return None
    expected = referee.board.copy()
    try:
        expected.push(guess)
    except UserError:
        return None
    client.send(expected.usi(), f"go ponder {referee.go_arguments(side)}")
    return guess
