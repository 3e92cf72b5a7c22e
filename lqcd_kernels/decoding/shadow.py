"""Shallow copies of a model. They share its weights, so we can change how it runs and never touch the caller's."""

from __future__ import annotations

import copy
import functools
import types
from collections.abc import Callable
from typing import Any

from torch import nn


def shadow(root: nn.Module, edits: dict[nn.Module, Callable[[Any], object]]) -> Any:
    """A copy of `root` in which each module of `edits` is a copy too, changed by its function."""
    return _copy_paths(root, edits) or _copy(root)


def can_shadow(module: nn.Module) -> bool:
    """False if `forward` was replaced by something tied to the original module, which would bypass a copy's changes."""
    forward = vars(module).get("_old_forward" if _is_dispatched(module) else "forward")
    return forward is None or (isinstance(forward, types.MethodType) and forward.__func__ is type(module).forward)


def _copy_paths(module: nn.Module, edits: dict[nn.Module, Callable[[Any], object]]) -> Any:
    children = {name: _copy_paths(child, edits) for name, child in module._modules.items() if child is not None}
    copied = {name: child for name, child in children.items() if child is not None}
    if not copied and module not in edits:
        return None
    twin = _copy(module)
    twin._modules.update(copied)
    if module in edits:
        edits[module](twin)
    return twin


def _copy(module: nn.Module) -> Any:
    twin: Any = copy.copy(module)
    twin._modules = dict(module._modules)
    if can_shadow(module):
        if _is_dispatched(module):
            twin._old_forward = types.MethodType(type(module).forward, twin)
            twin.forward = functools.update_wrapper(functools.partial(twin.forward.func, twin), twin._old_forward)
        else:
            vars(twin).pop("forward", None)
    return twin


def _is_dispatched(module: nn.Module) -> bool:
    """Whether accelerate has wrapped `forward`, as `device_map` does."""
    return "_hf_hook" in vars(module) and isinstance(vars(module).get("forward"), functools.partial)
