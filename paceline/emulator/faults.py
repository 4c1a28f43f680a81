"""Seeded misbehaviour of the kinds that Pub/Sub is allowed. Off unless asked for."""

import json
import math
import os
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import grpc

from paceline.base.errors import ConfigError
from paceline.emulator import wire
from paceline.emulator.service import Handler, Rpc
from paceline.emulator.wire import Proto, StatusError

ENV_NAME = "PACELINE_EMULATOR_FAULTS"


@dataclass(frozen=True)
class Faults:
    """Probabilities from 0 to 1, and the range of each message's delay."""

    seed: int = 0
    duplicate: float = 0.0
    delay_s: tuple[float, float] = (0.0, 0.0)
    fail_publish: float = 0.0
    fail_ack: float = 0.0
    empty_pull: float = 0.0
    lose_pull: float = 0.0
    harsh_push: bool = False
    """Push with Pub/Sub's window and backoff, not a laptop's."""

    def __post_init__(self) -> None:
        if not isinstance(self.seed, int):
            raise ConfigError(f"seed needs to be a whole number; it is {self.seed!r}")
        if not isinstance(self.harsh_push, bool):
            raise ConfigError(f"harsh_push needs to be true or false; it is {self.harsh_push!r}")
        for name in ("duplicate", "fail_publish", "fail_ack", "empty_pull", "lose_pull"):
            value = getattr(self, name)
            if not isinstance(value, int | float) or not 0 <= value <= 1:
                raise ConfigError(f"{name} needs to be from 0 to 1; it is {value!r}")
        match self.delay_s:
            case (int() | float() as low, int() | float() as high) if 0 <= low <= high < math.inf:
                # JSON gives a list.
                object.__setattr__(self, "delay_s", (low, high))
            case other:
                raise ConfigError(f"delay_s needs two numbers, 0 <= low <= high; it is {other!r}")

    @classmethod
    def from_env(cls) -> Self | None:
        text = os.environ.get(ENV_NAME)
        if not text:
            return None
        try:
            return cls(**json.loads(text))
        except (TypeError, ValueError) as error:
            raise ConfigError(f"{ENV_NAME} needs to be a JSON object of faults: {error}") from error


class FaultInjector:
    """Draws each kind of fault from its own stream, so that one kind does not shift another."""

    def __init__(self, faults: Faults) -> None:
        self._faults = faults
        self._arrival_rng = self._rng("arrivals")

    def arrivals(self) -> Sequence[float]:
        copies = 2 if self._arrival_rng.random() < self._faults.duplicate else 1
        return [self._arrival_rng.uniform(*self._faults.delay_s) for _ in range(copies)]

    def wrap(self, rpc: Rpc) -> Rpc:
        rng = self._rng(rpc.method)
        match rpc.method:
            case "Publish":
                handler = _sometimes_failing(rpc.handler, self._faults.fail_publish, rng)
            case "Acknowledge":
                handler = _sometimes_failing(rpc.handler, self._faults.fail_ack, rng)
            case "Pull":
                handler = _sometimes_empty(rpc.handler, self._faults.empty_pull, rng)
                handler = _sometimes_lost(handler, self._faults.lose_pull, self._rng("lost"))
            case _:
                return rpc
        return rpc._replace(handler=handler)

    def _rng(self, stream: str) -> random.Random:
        return random.Random(f"{self._faults.seed}/{stream}")


def _sometimes_failing(handler: Handler, chance: float, rng: random.Random) -> Handler:
    def handle(request: Proto, context: grpc.ServicerContext) -> Proto:
        draw = rng.random()
        if draw >= chance:
            return handler(request, context)
        # Half of the failures lose only the reply, which the caller cannot tell from the rest.
        if draw < chance / 2:
            handler(request, context)
        raise StatusError(grpc.StatusCode.UNAVAILABLE, "injected fault")

    return handle


def _sometimes_empty(handler: Handler, chance: float, rng: random.Random) -> Handler:
    def handle(request: Proto, context: grpc.ServicerContext) -> Proto:
        return wire.PullResponse() if rng.random() < chance else handler(request, context)

    return handle


def _sometimes_lost(handler: Handler, chance: float, rng: random.Random) -> Handler:
    def handle(request: Proto, context: grpc.ServicerContext) -> Proto:
        response = handler(request, context)
        if rng.random() < chance:
            raise StatusError(grpc.StatusCode.DEADLINE_EXCEEDED, "injected fault")
        return response

    return handle
