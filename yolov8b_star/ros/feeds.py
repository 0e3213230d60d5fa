"""Topics and services whose types and QoS are taken from whoever offers them, and that can say why they are silent."""

import difflib
import importlib
import time
from collections.abc import Callable, Iterable
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.task import Future

from yolov8b_star.errors import HarvestError

ANSWER_TIME = 2.0


def interface(name: str) -> Any:
    """The class of a type such as `std_msgs/msg/Bool`."""
    package, kind, title = name.split("/")
    try:
        return getattr(importlib.import_module(f"{package}.{kind}"), title)
    except (ImportError, AttributeError):
        raise HarvestError(
            f"the type {name} is not installed here; source the workspace that holds {package}"
        ) from None


def _alike(name: str, names: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, [other for other in names if other != name], cutoff=0.7)
    return f" (there is {', '.join(close)})" if close else ""


class _Unserved(ReentrantCallbackGroup):
    def can_execute(self, entity: object) -> bool:
        return False


class Feed:
    """A subscription, made once there is a publisher and as reliable as that allows; best effort loses most images.

    Without a callback it is read by `take`, which costs far less than the executor would at a driver's 500 Hz.
    A `lossy` one is always best effort, so that a lost message of a fast stream does not hold up those behind it.
    """

    def __init__(
        self,
        node: Node,
        kind: type | None,
        topic: str,
        callback: Callable[[Any], None] | None = None,
        depth: int = 1,
        advice: str = "start its driver, or check the topic's name",
        raw: bool = False,
        lossy: bool = False,
    ) -> None:
        self._node, self._kind, self._callback, self._depth, self._raw = node, kind, callback, depth, raw
        self.name, self._advice = node.resolve_topic_name(topic), advice
        self._lossy = lossy
        self.subscription: Any = None
        self.latest: Any = None
        self._absence = f"nothing publishes {self.name}; {advice}"

    def connect(self) -> None:
        """Call now and then."""
        if self.subscription:
            return
        if not (offers := self._node.get_publishers_info_by_topic(self.name)):
            topics = (name for name, _ in self._node.get_topic_names_and_types() if self._node.count_publishers(name))
            self._absence = f"nothing publishes {self.name}{_alike(self.name, topics)}; {self._advice}"
            return
        if self._kind and not offers[0].topic_type.endswith(f"/{self._kind.__name__}"):
            self._absence = f"{self.name} is a {offers[0].topic_type}, not a {self._kind.__name__}; name another topic"
            return
        qos = QoSProfile(depth=self._depth)
        if self._lossy or any(offer.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT for offer in offers):
            qos.reliability = ReliabilityPolicy.BEST_EFFORT
        if not self._lossy and all(
            offer.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers
        ):
            qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
        kind, group = self._kind or interface(offers[0].topic_type), None if self._callback else _Unserved()
        self.subscription = self._node.create_subscription(
            kind, self.name, self._hear, qos, callback_group=group, raw=self._raw
        )

    def take(self) -> list[Any]:
        """The messages since the last call, the last of which is also kept as `latest`."""
        messages = []
        if subscription := self.subscription:
            with subscription.handle:
                while taken := subscription.handle.take_message(subscription.msg_type, self._raw):
                    messages.append(taken[0])
        self.latest = messages[-1] if messages else self.latest
        return messages

    def problem(self) -> str | None:
        if not self.subscription:
            return self._absence
        if self.latest is not None:
            return None
        if not self._lossy and self.subscription.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT:
            return (
                f"no message has come on {self.name}; its QoS is best effort, which loses large ones: make it reliable"
            )
        return f"no message has come on {self.name}; {self._advice}"

    def _hear(self, message: Any) -> None:
        self.latest = message
        assert self._callback
        self._callback(message)


class Service:
    """A client that never waits. `latest` is the last answer."""

    def __init__(self, node: Node, name: str, advice: str) -> None:
        self._node, self.name, self._advice = node, node.resolve_service_name(name), advice
        self._client: Any = None
        self._asked: tuple[Future, float] | None = None
        self.latest: Any = None

    def connect(self) -> None:
        """Call now and then."""
        if not self._client and (kinds := dict(self._node.get_service_names_and_types()).get(self.name)):
            self._client = self._node.create_client(interface(kinds[0]), self.name)

    def request(self, fields: dict[str, Any]) -> Any:
        """A request with these fields, each of which takes the type that the service gives it."""
        request = self._client.srv_type.Request()
        for key, value in fields.items():
            try:
                kind = type(getattr(request, key))
                setattr(request, key, kind(value if kind is str else float(value)))  # The text "false" would be true.
            except (AttributeError, AssertionError, TypeError, ValueError):
                known = ", ".join(request.get_fields_and_field_types())
                raise HarvestError(f"{self.name} takes no {key} of {value}; in the profile, give {known}") from None
        return request

    def call(self, fields: dict[str, Any]) -> None:
        if self._asked:
            self._client.remove_pending_request(self._asked[0])
        self._asked = (self._client.call_async(self.request(fields)), time.monotonic())
        self._asked[0].add_done_callback(self._hear)

    def poll(self) -> None:
        """Ask with an empty request, unless an answer is still due."""
        if self.is_ready() and (not self._asked or self._is_overdue(2 * ANSWER_TIME)):
            self.call({})

    def is_ready(self) -> bool:
        return bool(self._client and self._client.service_is_ready())

    def problem(self) -> str | None:
        if not self.is_ready():
            return f"nothing serves {self.name}; {self._advice}"
        if self._is_overdue(2 * ANSWER_TIME):  # Give up on it, so that a restarted driver can be used.
            self._asked = None
        return f"{self.name} does not answer; {self._advice}" if self._is_overdue(ANSWER_TIME) else None

    def _is_overdue(self, limit: float) -> bool:
        return self._asked is not None and time.monotonic() - self._asked[1] > limit

    def _hear(self, answer: Future) -> None:
        if self._asked and answer is self._asked[0]:
            self.latest, self._asked = answer.result(), None
