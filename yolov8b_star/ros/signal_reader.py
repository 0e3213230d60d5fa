"""The yes-or-no readings that a profile names."""

from yolov8b_star.profiles import Signal
from yolov8b_star.ros.feeds import Feed
from yolov8b_star.ros.node import StackNode


class SignalReader:
    """Call `read` in every step."""

    def __init__(self, node: StackNode, signal: Signal, advice: str) -> None:
        self.signal, name = signal, node.driver(signal.topic or signal.service)
        self.source = node.follow(None, name, advice=advice) if signal.topic else node.use(name, advice)

    def read(self) -> bool | None:
        """None until it has been heard."""
        if isinstance(self.source, Feed):
            self.source.take()
        else:
            self.source.poll()
        return None if self.source.latest is None else self.signal.passes(self.source.latest)
