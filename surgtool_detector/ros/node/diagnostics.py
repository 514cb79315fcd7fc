"""Tells a node's health on /diagnostics, and its problems in the log."""

import time
from collections.abc import Iterable

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from surgtool_detector.ros.node.health import Problem, Status

REPEAT_AFTER = 10.0
"""Seconds before the same kind of problem is logged again."""


class Diagnostics:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher = node.create_publisher(DiagnosticArray, '/diagnostics', 10)
        self._logged: dict[tuple[str, str], float] = {}

    def publish(self, statuses: Iterable[Status], log: bool = True) -> None:
        message = DiagnosticArray()
        message.header.stamp = self._node.get_clock().now().to_msg()
        for status in statuses:
            message.status.append(self._to_message(status))
            for problem in status.problems if log else ():
                self._log(status.name, problem)
        self._publisher.publish(message)

    def _to_message(self, status: Status) -> DiagnosticStatus:
        level = DiagnosticStatus.WARN if status.problems else DiagnosticStatus.OK
        if any(problem.severe for problem in status.problems):
            level = DiagnosticStatus.ERROR
        node_name = self._node.get_fully_qualified_name()
        return DiagnosticStatus(
            level=level,
            name=f'{node_name.lstrip("/")}: {status.name}',
            message='; '.join(problem.text for problem in status.problems) or status.summary,
            hardware_id=node_name,
            values=[KeyValue(key=key, value=str(value)) for key, value in status.values.items()],
        )

    def _log(self, name: str, problem: Problem) -> None:
        # rclpy's own throttle is per line of code, so one problem would hide another.
        now, last = time.monotonic(), self._logged.get((name, problem.kind))
        if last is not None and now - last < REPEAT_AFTER:
            return
        self._logged[name, problem.kind] = now
        if problem.severe:
            self._node.get_logger().error(problem.text)
        else:
            self._node.get_logger().warning(problem.text)
