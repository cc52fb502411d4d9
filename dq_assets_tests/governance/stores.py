"""The store, driven through the core."""

from dq_assets.governance.rule_store import Draft, Store


def store(shop, name, condition=None, action=None, table="silver.t", tag=None):
    [change] = Store(shop.start()).set([Draft(name, None if tag else table, tag, condition, action, "agreed")])
    return change


def retire(shop, name, table=None, tag=None):
    return Store(shop.start()).retire(Draft(name, table, tag, reason="no longer wanted"))


def listed(shop, *arguments, keys="name condition action"):
    result = shop.dq("rules", "list", *arguments, "--json")
    assert result.status == 0, result.err
    return [tuple(rule[key] for key in keys.split()) for rule in result.json]
