"""The replays of one call."""

import math
import time
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass

import torch

from ..wrappers import is_sharded
from .along import Along, landmarks_of
from .call import Call
from .copies import Convert
from .error import Broke, Json, Measured, OutputError, Reference
from .fix_code import apply_fix
from .gradients import Gradients, gradient_error, gradients_of, run_backward, seeds_for
from .honesty import OwnReplay, WideOnly
from .keep import Keep, Roles
from .outputs import widened
from .recipes import FP32, Recipe
from .sources import Rounding, Source, Survey, Values
from .stage import Stage, casts, staged
from .unread import UnreadError, message_of

_MEASURE = "measure"
_HIGHEST_FLOOR = 5e-3
"""Above it, noise that we cannot repeat would pass for the error of a recipe."""


@dataclass(frozen=True, slots=True)
class Replayed:
    measured: Measured
    gradient_error: float | None
    along: dict[str, float]


@dataclass(frozen=True, slots=True)
class Fix:
    keep: Keep
    measured: Measured
    weight_share: float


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

        with self._staged(None) as stage:
            self.own = OwnReplay(call, stage.must_run())
        if not stage.has_autocast:
            call.keep_own_exceptions()
        with self._staged(FP32) as stage:
            stage.listener = self._along
            wide = WideOnly()
            returned = stage.must_run(wide)
            self.largest = wide.largest
            self.reference = Reference(returned, call)
            self._returned = widened(returned) if call.measure else None
            gradients = self._gradients_of(stage, returned, FP32) if trains else None
            self._gradients = None if isinstance(gradients, Broke) else gradients
            has_drawn = stage.arithmetic is not None and stage.arithmetic.has_drawn
            self._changes_shared_state = bool(stage.shared)
            del returned
        if not self.reference.outputs:
            raise UnreadError("no-output")

        is_exact = self.own.measure(self.reference).worst() == 0
        self.floor = 0.0 if is_exact and not has_drawn else self._measure_floor()

    def _staged(self, recipe: Recipe | None, convert: Convert | None = None) -> AbstractContextManager[Stage]:
        self._on_replay()
        return staged(self.call, recipe, convert)

    def _measure_floor(self) -> float:
        with self._staged(FP32) as stage:
            again = self._compare(stage.try_run())
        if again.broke:
            raise UnreadError("not-repeatable", again.broke.output or again.broke.message)
        errors = {name: each.error for name, each in again.outputs.items() if not each.is_discrete}
        for name, error in errors.items():
            if error > _HIGHEST_FLOOR:
                raise UnreadError("not-repeatable", name)
        return max(errors.values(), default=0.0)

    def replay(self, recipe: Recipe) -> Replayed:
        along = Along(self._landmarks, is_reference=False)
        with self._staged(recipe) as stage:
            stage.listener = along
            measured, gradients = self._compare_with_gradients(stage, stage.try_run(), recipe)
            return Replayed(measured, gradient_error(gradients, self._gradients), along.errors_from(self._along))

    def cost(self, recipe: Recipe) -> Json | None:
        """Its time and memory on a GPU. Only for a recipe that a replay has shown not to break."""
        if self.call.device.type != "cuda" or recipe.has_fp8_products or self._changes_shared_state:
            return None
        self._on_replay()
        try:
            return _cost_of(self.call, recipe, trains=self._trains)
        except Exception:
            # It is only shown, so the verdict stands without it.
            return None

    def survey(self, recipe: Recipe) -> Survey:
        with self._staged(recipe) as stage:
            survey = Survey(self.call, recipe, stage)
            stage.listener = survey
            stage.try_run(survey)
            return survey

    def replay_rounding(
        self, survey: Survey, chosen: Collection[Source], *, with_gradients: bool = False
    ) -> tuple[Measured, Values | None]:
        """In FP32, but for the chosen sources."""
        rounding = Rounding(self.call, survey, chosen)
        with self._staged(FP32, rounding.convert) as stage:
            rounding.stage = stage
            returned = stage.try_run(rounding)
            if with_gradients:
                return self._compare_with_gradients(stage, returned, FP32)[0], rounding.values
            return self._compare(returned), rounding.values

    def replay_fixed(self, recipe: Recipe, keep: Keep) -> Fix:
        roles = Roles(self.call, keep)
        with self._staged(recipe, casts(self.call, recipe, roles.weights | roles.inputs)) as stage:
            try:
                apply_fix(stage.function, self.call, recipe, keep)
            except (AttributeError, RuntimeError) as error:
                # TorchScript takes no hooks.
                return Fix(keep, Measured(broke=Broke("raised", message=message_of(error))), roles.weight_share)
            return Fix(keep, self._compare_with_gradients(stage, stage.try_run(), recipe)[0], roles.weight_share)

    def _compare(self, returned: object) -> Measured:
        measured = self.reference.compare(returned)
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

    def _compare_with_gradients(
        self, stage: Stage, returned: object, recipe: Recipe
    ) -> tuple[Measured, Gradients | None]:
        """Sound outputs may have NaN for a gradient: that of a square root of what has rounded to zero, say."""
        measured = self._compare(returned)
        gradients = None if measured.broke or self._gradients is None else self._gradients_of(stage, returned, recipe)
        return (Measured(broke=gradients), None) if isinstance(gradients, Broke) else (measured, gradients)

    def _gradients_of(self, stage: Stage, returned: object, recipe: Recipe) -> Gradients | Broke | None:
        try:
            return gradients_of(stage, returned, is_scaled=recipe.dtype is torch.float16)
        except Exception:
            # The fault may be the replay's own, so the outputs' verdict stands without them.
            return None


def _check_weights(call: Call) -> None:
    if isinstance(call.function, torch.nn.Module) and is_sharded(call.function):
        raise UnreadError("sharded")
    if any(device.type == "meta" for device in call.devices):
        raise UnreadError("offloaded")


def _cost_of(call: Call, recipe: Recipe, *, trains: bool) -> Json:
    """It runs with no mode watching, so a watched replay must have gone well, and that one has warmed the kernels."""
    device = call.device
    with staged(call, recipe) as stage:
        stage.unwatch()
        torch.cuda.synchronize(device)
        torch.cuda.reset_peak_memory_stats(device)
        held = torch.cuda.memory_allocated(device)
        start = time.perf_counter()
        returned = stage.run()
        if trains:
            run_backward(stage, *seeds_for(returned))
        torch.cuda.synchronize(device)
        seconds = time.perf_counter() - start
        weights = call.weight_count * recipe.stored_dtype.itemsize
        return {"seconds": seconds, "peakBytes": weights + torch.cuda.max_memory_allocated(device) - held}
