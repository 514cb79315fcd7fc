"""The detector node: its lifecycle, its reset service, and a report on its health every second."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from lifecycle_msgs.srv import ChangeState
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from std_srvs.srv import Trigger

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.data.messages.topics import RESET_SERVICE
from surgtool_detector.ros.dependencies import explain
from surgtool_detector.ros.node.diagnostics import Diagnostics
from surgtool_detector.ros.node.health import Problem, Status
from surgtool_detector.ros.node.parameters import MONO_SPECS, SPECS, STEREO_SPECS, Parameters
from surgtool_detector.ros.node.pipeline import Pipeline
from surgtool_detector.ros.transport import release_memory


class DetectorNode(LifecycleNode):
    """Answers the newest frame of one camera, or of a `stereo` pair, under `instruments/`.

    `stopping` is set when the process is asked to end, and long steps give up on it.
    """

    def __init__(self, stopping: threading.Event, stereo: bool = False, **options: Any) -> None:
        super().__init__('surgtool_detector', **options)
        self._stopping, self._stereo = stopping, stereo
        self._state, self._refusal = 'unconfigured', ''
        self._pipeline: Pipeline | None = None
        self._diagnostics = Diagnostics(self)
        self.parameters = Parameters(self, SPECS | (STEREO_SPECS if stereo else MONO_SPECS))
        self.create_service(Trigger, RESET_SERVICE, self._reset)
        # On the steady clock, since simulated time may stand still.
        self.create_timer(1.0, self._report, clock=Clock(clock_type=ClockType.STEADY_TIME))
        for service in self.services:
            if service.srv_type is ChangeState:
                service.callback = partial(self._change_state, service.callback)

    def autostart(self) -> bool:
        """Configure and activate, unless a manager is to do that. Return False if either failed."""
        steps = self.trigger_configure, self.trigger_activate
        started = (step() == TransitionCallbackReturn.SUCCESS for step in steps)
        return not self.parameters.settings.autostart or all(started)

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._enter('inactive', self._load, undo=self._release)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        assert self._pipeline
        return self._enter('active', self._pipeline.start, undo=self._pipeline.stop)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        assert self._pipeline
        return self._enter('inactive', self._pipeline.stop)

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._enter('unconfigured', self._release)

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._enter('finalized', self._release)

    def destroy_node(self) -> None:
        self._release()
        super().destroy_node()
        # rclpy forgets this, so the node would live on and leave its shared memory in /dev/shm.
        self._state_machine.destroy_when_not_in_use()

    def _load(self) -> None:
        self._pipeline = Pipeline(self, self.parameters, self._stereo, self._while_loading)
        release_memory()

    def _while_loading(self) -> None:
        """The transition holds up the executor, and with it the usual report."""
        if self._stopping.is_set():
            raise SurgtoolError('stopped while the model was loading')
        self._diagnostics.publish([Status('model', [], summary='loading')])

    def _release(self) -> None:
        if self._pipeline:
            self._pipeline.close()
        self._pipeline = None
        release_memory()

    def _enter(
        self, state: str, step: Callable[[], None], undo: Callable[[], None] = lambda: None
    ) -> TransitionCallbackReturn:
        try:
            step()
        except Exception as error:  # rclpy would swallow it without a word
            self._refusal = explain(error)
            if not self._stopping.is_set():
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

    def _reset(self, request: Any, response: Any) -> Any:
        if self._pipeline:
            self._pipeline.reset()
        response.success = self._pipeline is not None
        response.message = 'ids start afresh' if response.success else 'the node is unconfigured'
        return response

    def _report(self) -> None:
        if self._pipeline and self._state == 'active':
            self._diagnostics.publish(self._pipeline.statuses())
            return
        problems = [Problem('transition', self._refusal, severe=True)] if self._refusal else []
        self._diagnostics.publish([Status('model', problems, summary=self._state)], log=False)
