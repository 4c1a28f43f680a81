"""The gRPC server, and the order in which the emulator's parts start and stop."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Self

import grpc

from paceline.base.errors import ConfigError, Unavailable
from paceline.emulator import limits, wire
from paceline.emulator.broker import EmulatedBroker, one_copy_now
from paceline.emulator.faults import FaultInjector, Faults
from paceline.emulator.journal import Journal
from paceline.emulator.push import Pushers
from paceline.emulator.push_flow import LAPTOP, PUBSUB
from paceline.emulator.service import Rpc, Service
from paceline.emulator.wire import Proto, StatusError

# Each blocked pull holds a thread. They are made only as needed.
_MAX_THREADS = 1024
# With no grace at all, every connected client logs an error.
_STOP_GRACE_S = 0.05
_OPTIONS = (
    ("grpc.so_reuseport", 0),
    # Above Pub/Sub's limit, so that an oversized publish is told what that limit is.
    ("grpc.max_receive_message_length", 4 * limits.MAX_PUBLISH_BYTES),
)


class Emulator:
    """Pub/Sub on a loopback port (0 for a free one), with its state in `path` or in memory."""

    def __init__(
        self,
        port: int = 0,
        path: Path | None = None,
        *,
        faults: Faults | None = None,
        resume_push: bool = True,
    ) -> None:
        """Without `resume_push`, stored push endpoints wait until a subscription is changed."""
        if not 0 <= port <= 65535:
            raise ConfigError(f"the emulator's port needs to be from 0 to 65535; it is {port}")
        self._port = port
        self._path = path
        self._resume_push = resume_push
        self._faults = faults or Faults.from_env()
        self._running: ExitStack | None = None

    @property
    def host(self) -> str:
        """The value for PUBSUB_EMULATOR_HOST. A restart keeps it."""
        if not self._port:
            raise RuntimeError("the emulator has no port until it is started")
        return f"127.0.0.1:{self._port}"

    def start(self) -> None:
        """Raises `Unavailable` if the port or the file cannot be had."""
        if self._running is not None:
            raise RuntimeError("the emulator is running already")
        injector = FaultInjector(self._faults) if self._faults else None
        with ExitStack() as stack:
            journal = stack.enter_context(closing(Journal(self._path)))
            broker = EmulatedBroker(journal, injector.arrivals if injector else one_copy_now)
            pushers = Pushers(
                broker, PUBSUB if self._faults and self._faults.harsh_push else LAPTOP
            )
            stack.callback(pushers.stop)

            threads = stack.enter_context(ThreadPoolExecutor(_MAX_THREADS, "emulator-rpc"))
            rpcs = Service(broker, pushers).rpcs()
            handlers = [_grpc_handler(injector.wrap(rpc) if injector else rpc) for rpc in rpcs]
            server = grpc.server(threads, handlers, options=_OPTIONS)
            self._port = _listen(server, self._port)
            server.start()
            stack.callback(lambda: server.stop(_STOP_GRACE_S).wait())

            if self._resume_push:
                pushers.refresh()
            self._running = stack.pop_all()

    def stop(self) -> None:
        """Cut the calls and pushes in flight, and release the port and the file."""
        running, self._running = self._running, None
        if running is not None:
            running.close()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def _listen(server: grpc.Server, port: int) -> int:
    try:
        return server.add_insecure_port(f"127.0.0.1:{port}")
    except RuntimeError as error:
        reason = f"the emulator cannot listen on 127.0.0.1:{port}: the port is taken or forbidden"
        raise Unavailable(reason) from error


def _grpc_handler(rpc: Rpc) -> grpc.GenericRpcHandler:
    def handle(request: Proto, context: grpc.ServicerContext) -> Proto:
        try:
            return rpc.handler(request, context)
        except StatusError as refusal:
            context.abort(refusal.code, str(refusal))

    method: grpc.RpcMethodHandler[Proto, Proto] = grpc.unary_unary_rpc_method_handler(
        handle,
        request_deserializer=wire.TYPES[rpc.request_type].FromString,
        response_serializer=lambda response: response.SerializeToString(),
    )
    service = f"google.pubsub.v1.{rpc.service}"
    return grpc.method_handlers_generic_handler(service, {rpc.method: method})
