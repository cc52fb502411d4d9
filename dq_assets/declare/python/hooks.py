"""Reading what `@dq.on_event_hook` has recorded."""

import inspect

from dq_assets.declare.lakeflow.runtime import Runtime
from dq_assets.declare.python.files import Pipelines
from dq_assets.errors import ProjectError
from dq_assets.spec.hooks import EventHook

HOOK = "on_event_hook"


def read_hooks(pipelines: Pipelines, runtime: Runtime) -> tuple[EventHook, ...]:
    """A hook's name says how far it has read, so one that repeats a name gets a number."""
    hooks: dict[str, EventHook] = {}
    for call in (call for call in pipelines.calls if call.name == HOOK):
        function, location = call.function, pipelines.locate(call.site)
        most = call.arguments["max_allowable_consecutive_failures"]
        if most is not None and (type(most) is not int or most < 0):
            problem = f"max_allowable_consecutive_failures= is {most!r}."
            raise ProjectError(problem, location, fix="Give a whole number from 0 up, or None for no limit.")
        if function is None or not _takes_an_event(function):
            problem = "An event hook must be a plain function that takes one argument, the event."
            raise ProjectError(problem, location, fix="Write: def on_event(event): ...")
        own = getattr(function, "__name__", type(function).__name__)
        name = next(one for one in (own, *(f"{own}_{at + 2}" for at in range(len(hooks)))) if one not in hooks)
        hooks[name] = EventHook(name, runtime.running(gives_way=True)(function), location, most)
    return tuple(hooks.values())


def _takes_an_event(function: object) -> bool:
    """Calling a coroutine or a generator would run none of it."""
    is_lazy = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    if not callable(function) or any(test(function) for test in is_lazy):
        return False
    try:
        inspect.signature(function).bind({})
    except TypeError:
        return False
    except ValueError:
        # A built-in function need not say what it takes.
        pass
    return True
