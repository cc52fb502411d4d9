import pytest

from dq_assets.declare.yaml.config import read_config
from dq_assets.errors import ProjectError
from dq_assets.governance.contracts.documents import read_contract


def lists(lines):
    return "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(lines))


def merges(lines):
    return "a0: &a0 {k: v}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(lines))


PAST_A_LIMIT = {
    "lists": (lists(10), ":7: The aliases up to here repeat over the limit of 250,000 values"),
    "merge keys": (merges(60), "over the limit of 250,000 values"),
    "a long text": (f"a: &a {'x' * 50_000}\nb: [{'*a, ' * 500}]", ":2: .* over the limit of 250,000 values"),
    "a list in itself": ("a: 1\nb: &b [*b]", "An alias is inside its own anchor. .* line 2"),
    "a merge of itself": ("a: &a {<<: *a}", ":1: An alias is inside its own anchor"),
    "brackets": ("a: " + "[" * 5000 + "]" * 5000, "nested over the limit of 100 levels"),
    "a chain": ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200)), "limit of 100 levels"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
@pytest.mark.parametrize("read", [lambda file: read_config(file.parent), read_contract], ids=["dq.yaml", "contract"])
def test_past_a_limit_yaml_is_refused_at_its_line(tmp_path, name, read):
    content, cause = PAST_A_LIMIT[name]
    (tmp_path / "dq.yaml").write_text(content)
    with pytest.raises(ProjectError, match=cause):
        read(tmp_path / "dq.yaml")


def test_a_thousand_tasks_may_share_their_settings(tmp_path):
    first = "&usual {task_key: first, update: [a.b], retries: 2, timeout: 1h, notify: {on_failure: [ops]}}"
    tasks = [first, *(f"{{<<: *usual, task_key: t{n}}}" for n in range(1000))]
    (tmp_path / "dq.yaml").write_text(f"name: a\njobs:\n  j:\n    tasks: [{', '.join(tasks)}]")
    last = read_config(tmp_path)[0].jobs["j"].tasks[-1]
    assert (last.task_key, last.retries, last.notify.on_failure) == ("t999", 2, ["ops"])
