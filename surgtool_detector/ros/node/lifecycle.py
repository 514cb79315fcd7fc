"""A lifecycle node that tells why a transition failed, and reports its health every second."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from lifecycle_msgs.srv import ChangeState
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn

from surgtool_detector.ros.dependencies import explain
from surgtool_detector.ros.node.diagnostics import Diagnostics
from surgtool_detector.ros.node.health import Problem, Status


class ManagedNode(LifecycleNode):
    """Subclasses fill in the four steps, which may raise, and `statuses`.

    `deactivate` and `cleanup` must be safe in any state: they also undo a step that failed.
    `stopping` is set when the process is asked to end, and long steps give up on it.
    """

    def __init__(self, name: str, stopping: threading.Event, **options: Any) -> None:
        super().__init__(name, **options)
        self.stopping = stopping
        self._state = 'unconfigured'
        self._refusal = ''
        self._diagnostics = Diagnostics(self)
        # A steady clock, since simulated time may stand still.
        self.create_timer(1.0, self._report, clock=Clock(clock_type=ClockType.STEADY_TIME))
        for service in self.services:
            if service.srv_type is ChangeState:
                service.callback = partial(self._change_state, service.callback)

    def configure(self) -> None:
        """Load and create everything."""

    def activate(self) -> None:
        """Start to listen and to publish."""

    def deactivate(self) -> None:
        """Stop publishing, for certain by the time that this returns."""

    def cleanup(self) -> None:
        """Release what `configure` made."""

    def statuses(self) -> list[Status]:
        """Report on each part, while the node is active."""
        return []

    def start(self) -> bool:
        """Configure and activate, and return whether both worked."""
        success = TransitionCallbackReturn.SUCCESS
        return self.trigger_configure() == success and self.trigger_activate() == success

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._enter('inactive', self.configure, undo=self.cleanup)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._enter('active', self.activate, undo=self.deactivate)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._enter('inactive', self.deactivate)

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._enter('unconfigured', self.cleanup)

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._enter('finalized', self._release)

    def destroy_node(self) -> None:
        self._release()
        super().destroy_node()
        # rclpy forgets this, so the node would live on and leave its shared memory in /dev/shm.
        self._state_machine.destroy_when_not_in_use()

    def _release(self) -> None:
        self.deactivate()
        self.cleanup()

    def _enter(
        self, state: str, step: Callable[[], None], undo: Callable[[], None] = lambda: None
    ) -> TransitionCallbackReturn:
        try:
            step()
        except Exception as error:  # rclpy would swallow it without a word
            self._refusal = explain(error)
            if not self.stopping.is_set():
                self.get_logger().error(self._refusal)
            undo()
            return TransitionCallbackReturn.FAILURE
        self._state, self._refusal = state, ''
        return TransitionCallbackReturn.SUCCESS

    def _change_state(self, change: Callable[[Any, Any], Any], request: Any, response: Any) -> Any:
        try:
            return change(request, response)
        except RuntimeError:  # rclpy would let a transition that doesn't apply end the process
            self.get_logger().warning(f'no transition {request.transition.id} while {self._state}')
            response.success = False
            return response

    def _report(self) -> None:
        if self._state == 'active':
            self._diagnostics.publish(self.statuses())
            return
        problems = [Problem('transition', self._refusal, severe=True)] if self._refusal else []
        self._diagnostics.publish([Status('model', problems, summary=self._state)], log=False)
