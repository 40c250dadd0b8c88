"""The replays of one call."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import torch

from ..wrappers import is_sharded
from .along import Along, landmarks_of
from .call import Call
from .cost import Cost, cost_of
from .error import Broke, Measured, OutputError, Reference
from .fix_code import apply_fix
from .gradients import Gradients, gradient_error, gradients_of
from .honesty import OwnReplay, WideOnly
from .keep import Keep, Roles
from .limits import is_discrete
from .measure import widened
from .modes import Mode
from .recipes import FP32, Recipe
from .sources import Rounding, Source, Survey, Values
from .stage import Stage, casts, staged
from .unread import UnreadError, as_unread, is_out_of_memory, message_of, raised_at

_MEASURE = "measure"
_HIGHEST_FLOOR = 5e-3
"""Above it, noise that we cannot repeat would pass for the error of a recipe."""


@dataclass(frozen=True, slots=True)
class Replayed:
    measured: Measured
    gradient_error: float | None = None
    along: dict[str, float] = field(default_factory=dict)


class Replayer:
    """Making one replays the call in the program's own precision and in FP32, or raises `UnreadError`."""

    def __init__(self, call: Call, *, trains: bool, on_replay: Callable[[], None] = lambda: None) -> None:
        _check_weights(call)
        self.call = call
        self._trains = trains
        self._on_replay = on_replay
        self._landmarks = landmarks_of(call)
        self._along = Along(self._landmarks, is_reference=True)
        self._gradients: Gradients | None = None

        on_replay()
        with staged(call, None) as stage:
            self.own = OwnReplay(call, must_run(stage))
        if not stage.has_autocast:
            call.keep_own_exceptions()
        on_replay()
        with staged(call, FP32) as stage:
            stage.listeners.append(self._along)
            returned = must_run(stage, WideOnly())
            self.reference = Reference(returned, call)
            self._returned = widened(returned) if call.measure else None
            self._gradients = self._gradients_of(stage, returned, FP32)
            has_drawn = stage.arithmetic is not None and stage.arithmetic.has_drawn
            self._changes_shared_state = bool(stage.shared)
            del returned
        if not self.reference.outputs:
            raise UnreadError("no-output")

        is_exact = self.own.measure(self.reference).worst() == 0
        self.floor = 0.0 if is_exact and not has_drawn else self._measure_floor()

    def _measure_floor(self) -> float:
        self._on_replay()
        with staged(self.call, FP32) as stage:
            again = self._compare(_run(stage))
        if again.broke:
            raise UnreadError("not-repeatable", again.broke.output or again.broke.message)
        errors = {name: each.error for name, each in again.outputs.items() if not is_discrete(each.kind)}
        for name, error in errors.items():
            if error > _HIGHEST_FLOOR:
                raise UnreadError("not-repeatable", name)
        return max(errors.values(), default=0.0)

    def replay(self, recipe: Recipe) -> Replayed:
        self._on_replay()
        along = Along(self._landmarks, is_reference=False)
        with staged(self.call, recipe) as stage:
            stage.listeners.append(along)
            returned = _run(stage)
            measured = self._compare(returned)
            gradients = None if measured.broke else self._gradients_of(stage, returned, recipe)
            return Replayed(measured, gradient_error(gradients, self._gradients), along.errors_from(self._along))

    def cost(self, recipe: Recipe) -> Cost | None:
        """Only for a recipe that a replay has shown not to break."""
        if self.call.device.type != "cuda" or recipe.has_fp8_products or self._changes_shared_state:
            return None
        self._on_replay()
        try:
            return cost_of(self.call, recipe, trains=self._trains)
        except Exception:
            # It is only shown, so the verdict stands without it.
            return None

    def survey(self, recipe: Recipe) -> Survey:
        self._on_replay()
        with staged(self.call, recipe) as stage:
            survey = Survey(self.call, recipe, stage)
            stage.listeners.append(survey)
            _run(stage, survey)
            return survey

    def replay_rounding(
        self, recipe: Recipe, survey: Survey, chosen: Collection[Source]
    ) -> tuple[Measured, Values | None]:
        """In FP32, but for the chosen sources."""
        self._on_replay()
        rounding = Rounding(self.call, recipe, survey, chosen)
        with staged(self.call, FP32, rounding.convert) as stage:
            rounding.stage = stage
            return self._compare(_run(stage, rounding)), rounding.values

    def replay_fixed(self, recipe: Recipe, keep: Keep) -> Measured:
        self._on_replay()
        roles = Roles(self.call, keep)
        with staged(self.call, recipe, casts(self.call, recipe, roles.weights | roles.inputs)) as stage:
            try:
                apply_fix(stage.function, self.call, recipe, keep)
            except (AttributeError, RuntimeError) as error:
                # TorchScript takes no hooks.
                return Measured(broke=Broke("raised", message=message_of(error)))
            return self._compare(_run(stage))

    def _compare(self, returned: object) -> Measured:
        measured = Measured(broke=returned) if isinstance(returned, Broke) else self.reference.compare(returned)
        if measured.broke or self.call.measure is None:
            return measured
        error = self.call.measure(returned, self._returned)
        if not math.isfinite(error):
            return Measured(broke=Broke("nan" if math.isnan(error) else "inf", _MEASURE))
        return Measured({_MEASURE: OutputError("measure", error)})

    def steady_outputs(self) -> list[str]:
        """Those to follow when a recipe breaks: any change at all may flip an integer."""
        if self.call.measure:
            return [_MEASURE]
        outputs = self.reference.outputs
        return [name for name, output in outputs.items() if output.kind != "integer"] or list(outputs)

    def _gradients_of(self, stage: Stage, returned: object, recipe: Recipe) -> Gradients | None:
        if not self._trains or (recipe is not FP32 and self._gradients is None):
            return None
        try:
            return gradients_of(stage, returned, is_scaled=recipe.dtype is torch.float16)
        except Exception:
            # They are only shown, so the outputs' verdict stands without them.
            return None


def _run(stage: Stage, *observers: Mode) -> object:
    """What the call returned, or how it broke."""
    try:
        return stage.run(*observers)
    except (Exception, SystemExit) as error:
        if isinstance(error, UnreadError) or is_out_of_memory(error):
            raise
        return Broke("raised", message=message_of(error), site=raised_at(error), path=stage.failed_in)


def must_run(stage: Stage, *observers: Mode) -> object:
    try:
        return stage.run(*observers)
    except (Exception, SystemExit) as error:
        raise as_unread(error, "reference-raised") from error


def _check_weights(call: Call) -> None:
    if isinstance(call.function, torch.nn.Module) and is_sharded(call.function):
        raise UnreadError("sharded")
    if any(device.type == "meta" for device in call.devices):
        raise UnreadError("offloaded")
