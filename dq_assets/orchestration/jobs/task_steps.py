"""A task as a node of a Dagster graph, whose step shows the task's state.

Dagster runs nothing after a failed step. So the step of a task that fails succeeds, and a failure is then added to
its log, which the UI goes by and the executor does not. A task with dependencies has a step before it that judges
`run_if`, and gives it no input if it is to be skipped.
"""

import keyword
from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from dq_assets.jobs.run_if import State
from dq_assets.jobs.runner import JobRun
from dq_assets.jobs.task_results import Ending
from dq_assets.orchestration import internals
from dq_assets.orchestration.assets.events import Reporter
from dq_assets.orchestration.assets.metadata import code, rows_table
from dq_assets.spec.jobs import Task
from dq_assets.spec.rules import slug

RESOURCE, RESULT_STEP = "dq_job_run", "job_result"
# Dagster refuses these as names.
_RESERVED = {"context", "conf", "config", "meta", "arg_dict", "dict", "input_arg_dict", "output_arg_dict", "int", "str"}
_RESERVED |= {"float", "bool", "input", "output", "type", RESULT_STEP, *keyword.kwlist}


def node_name(task: Task) -> str:
    """No slug ends in an underscore."""
    return f"{name}_" if (name := slug(task.key)) in _RESERVED else name


def step_key(task: Task) -> str:
    return f"{node_name(task)}.run" if task.depends_on else node_name(task)


def has_step(run: dg.DagsterRun, key: str) -> bool:
    chosen = run.step_keys_to_execute or run.resolved_op_selection
    return not chosen or key in chosen or key.partition(".")[0] in chosen


def job_run(context: dg.OpExecutionContext | dg.HookContext) -> JobRun:
    running: JobRun = getattr(context.resources, RESOURCE)
    return running


def add_task(job_name: str, task: Task, place: int, after: Sequence[Any]) -> list[Any]:
    """Inside a job's definition. Takes and gives outputs of which a task yields at least one, whatever its state."""
    name, priority = f"{job_name}__{node_name(task)}", {"dagster/priority": -place}
    work = _work(f"{name}__run", task, priority)
    hooks = {_showing_failure(task)}
    if not task.depends_on:
        return [work.alias(node_name(task)).with_hooks(hooks)()]

    @dg.op(
        name=f"{name}__run_if",
        ins={"after": dg.In(dg.Nothing)},
        out={"met": dg.Out(dg.Nothing, is_required=False), "not_run": dg.Out(dg.Nothing, is_required=False)},
        required_resource_keys={RESOURCE},
        description=task.run_if.value,
        tags=priority,
    )
    def judge(context: dg.OpExecutionContext) -> Iterator[Any]:
        if ending := job_run(context).ending_unless_run(task):
            context.log.info(f"{task.key} is {ending.state}. {ending.message}")
            yield dg.Output(None, "not_run", metadata=_metadata(ending))
        elif has_step(context.run, step_key(task)) or not context.run.parent_run_id:
            yield dg.Output(None, "met")
        else:
            # A re-execution from failure leaves out each step that was skipped, although its task is now due.
            yield from _take(context, task, "not_run")

    about = f"{task.run_if}: {_about(task)}"
    graph = dg.GraphDefinition(
        name,
        description=about,
        node_defs=[judge, work],
        dependencies={
            dg.NodeInvocation(judge.name, "run_if", hook_defs=hooks): {},
            dg.NodeInvocation(work.name, "run", hook_defs=hooks): {"met": dg.DependencyDefinition("run_if", "met")},
        },
        input_mappings=[
            dg.InputMapping(graph_input_name="after", mapped_node_name="run_if", mapped_node_input_name="after")
        ],
        output_mappings=[dg.OutputMapping("ran", "run", "result"), dg.OutputMapping("not_run", "run_if", "not_run")],
    )
    return list(graph.alias(node_name(task))(after=list(after)))


def _work(name: str, task: Task, tags: dict[str, int]) -> dg.OpDefinition:
    @dg.op(
        name=name,
        ins={"met": dg.In(dg.Nothing)} if task.depends_on else {},
        out=dg.Out(dg.Nothing),
        required_resource_keys={RESOURCE},
        description=_about(task),
        tags=tags,
    )
    def work(context: dg.OpExecutionContext) -> Iterator[Any]:
        yield from _take(context, task, "result")

    return work


def _take(context: dg.OpExecutionContext, task: Task, output: str) -> Iterator[Any]:
    running = job_run(context)
    ending, is_last = running.take(task, context.retry_number + 1, context.log.info)
    said = "\n".join([f"{task.key} is {ending.state}. {ending.message}", *ending.lines])
    (context.log.error if ending.state is State.FAILED else context.log.info)(said)
    try:
        reporter = Reporter(context.instance, running.run)
        events = [event for visit in ending.visits for event in reporter.visit(visit)]
        events += [event for found in ending.examined for event in reporter.monitors(found)]
    except Exception as error:
        events = []
        context.log.warning(f"The assets of {task.key} could not be brought up to date. {error}")
    yield from events
    if not is_last:
        raise dg.RetryRequested(task.retries, task.retry_delay.total_seconds())
    yield dg.Output(None, output, metadata=_metadata(ending))


def _showing_failure(task: Task) -> dg.HookDefinition:
    @dg.success_hook(name="show_state", required_resource_keys={RESOURCE})
    def hook(context: dg.HookContext) -> None:
        ending = job_run(context).endings.get(task.key)
        if ending is None or ending.state is not State.FAILED:
            return
        lines = [ending.message, *ending.lines, *([f"Next: {ending.command}"] if ending.command else [])]
        internals.show_step_as_failed(context, f"{task.key} is {ending.state}.", "\n".join(lines))

    return hook


def _about(task: Task) -> str:
    return f"{task.kind} {', '.join(task.tables) or code(task.query.sql if task.query else ' '.join(task.command))}"


def _metadata(ending: Ending) -> dict[str, Any]:
    facts = {"state": ending.state.value, "tries": ending.tries, "rows": ending.rows, "next": ending.command}
    shown = {name: fact for name, fact in facts.items() if fact is not None}
    return shown | ({"sample": rows_table(ending.sample)} if ending.sample else {})
