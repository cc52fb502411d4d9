"""A grammar of Spark SQL queries over tables in which every sensitive value has the word "hush"."""

import re
from itertools import count
from random import Random

DECLARED = """
dq.ingest("bronze.x", "x")
dq.ingest("bronze.j", "j")
@dq.table(name="silver.buyers", sensitive="contact")
def buyers(): return "SELECT id, get_json_object(buyer, '$.email') AS contact FROM bronze.j"
@dq.temporary_view(name="silver.v")
def v(): return "SELECT email AS city, id FROM bronze.t"
"""
TABLES = {
    "bronze.t": ["id", "email", "city", "`E-Mail`"],
    "bronze.x": ["id", "city"],
    "bronze.j": ["id", "buyer"],
    "silver.buyers": ["id", "contact"],
    "silver.v": ["city", "id"],
}
# Each takes text and gives text. A capital letter is an operand.
_VALUES = (
    "upper(A)",
    "concat(A, '-', B)",
    "A || B",
    "coalesce(A, B)",
    "nullif(A, B)",
    "CAST(A AS STRING)",
    "CASE WHEN A LIKE '%h%' THEN B ELSE C END",
    "if(A IS NULL, 'none', 'some')",
    "array(A, B)[1]",
    "element_at(array(A, B), 1)",
    "named_struct('p', A, 'q', B).q",
    "to_json(named_struct('p', A))",
    "to_json(struct(A AS p, B AS q))",
    "map('k', A)['k']",
    "array_join(transform(array(A), e -> concat(e, B)), ',')",
    "array_join(filter(split(A, '@'), id -> id <> B), '@')",
    "get_json_object(to_json(named_struct('p', A)), '$.p')",
    "regexp_replace(A, 'z', B)",
    "(SELECT max(email) FROM bronze.t)",
    "(SELECT max(city) FROM bronze.x)",
)
_OF_JSON = (
    "get_json_object(A, '$.email')",
    "get_json_object(A, '$.tier')",
    "get_json_object(A, '$')",
    "get_json_object(trim(A), '$.email')",
    "from_json(A, 'email STRING, tier STRING').email",
    "from_json(A, 'email STRING, tier STRING').tier",
    "to_json(from_json(A, 'email STRING'))",
    "array_join(map_values(from_json(A, 'MAP<STRING, STRING>')), ',')",
)


def land(shop, *more):
    """The second file of bronze.t has another name for the address."""
    shop.land("id,email,city / 1,ann@hush.org,Leeds / 2,ben@hush.org,York")
    shop.land("id,E-Mail,city / 3,cy@hush.org,Hull")
    shop.land("id,city / 1,Bath / 3,Ely", "x")
    shop.write("j/a.jsonl", '{"id": "1", "buyer": {"email": "di@hush.org", "tier": "gold"}}\n')
    prelude = 'import dq_assets as dq\ndq.ingest("bronze.t", "landing", sensitive="email")\n'
    shop.declare("".join([DECLARED, *more]), prelude)


class Grammar:
    """A query is its text and the names of its columns. Names are reused on purpose."""

    def __init__(self, seed):
        self._random, self._numbers = Random(seed), count()

    def query(self, depth):
        if not depth:
            table = self._random.choice([*TABLES, "bronze.t"])
            return f"SELECT * FROM {table}", TABLES[table]
        forms = [self._select, self._select, self._union, self._union, self._with, self._join, self._unpivot]
        forms += [self._lateral, self._renamed, self._grouped, self._window, self._starred, self._correlated]
        return self._random.choice(forms)(depth - 1)

    def _from(self, depth):
        (sql, columns), alias = self.query(depth), f"s{next(self._numbers)}"
        table = sql.removeprefix("SELECT * FROM ")
        return f"{table if table in TABLES else f'({sql})'} {alias}", alias, columns

    def _names(self, width, besides=()):
        free = [name for name in ("id", "city", "a", "b", "c", "d", "e", "f", "g", "h") if name not in besides]
        return self._random.sample(free, width) if width <= len(free) else [self._fresh() for _ in range(width)]

    def _fresh(self):
        return f"n{next(self._numbers)}"

    def _value(self, alias, columns, depth=2):
        column = self._random.choice(columns)
        written = self._random.choice([column, f"{alias}.{column}", column.upper()])
        if column == "buyer" and self._random.random() < 0.8:
            return self._random.choice(_OF_JSON).replace("(A,", f"({written},").replace("(A)", f"({written})")
        if not depth or self._random.random() < 0.5:
            return written
        words = re.split(r"\b([ABC])\b", self._random.choice(_VALUES))
        return "".join(f"({self._value(alias, columns, depth - 1)})" if at % 2 else w for at, w in enumerate(words))

    def _select(self, depth, width=None):
        source, alias, columns = self._from(depth)
        names = self._names(width or self._random.randint(1, 3))
        return f"SELECT {', '.join(f'{self._value(alias, columns)} AS {name}' for name in names)} FROM {source}", names

    def _union(self, depth):
        one = self.query(depth)
        sides = [one, self._select(depth, len(one[1]))]
        self._random.shuffle(sides)
        operator = self._random.choice(["UNION ALL", "UNION ALL", "UNION", "EXCEPT"])
        return f"({sides[0][0]}) {operator} ({sides[1][0]})", sides[0][1]

    def _with(self, depth):
        (sql, columns), name = self.query(depth), self._random.choice(["t", "x", "w"])
        names = self._names(len(columns))
        return f"WITH {name}({', '.join(names)}) AS ({sql}) SELECT * FROM {name}", names

    def _renamed(self, depth):
        source, _, columns = self._from(depth)
        names = self._names(len(columns))
        return f"SELECT {', '.join(names)} FROM {source}({', '.join(names)})", names

    def _join(self, depth):
        (left, ours, columns), (right, theirs, others) = self._from(depth), self._from(depth)
        name, shared = self._fresh(), [one for one in columns if one in others]
        if shared and self._random.random() < 0.5:
            key = self._random.choice(shared)
            return f"SELECT {key} FROM {left} FULL JOIN {right} USING ({key})", [key]
        added = f"{theirs}.{self._random.choice(others)} AS {name}"
        return f"SELECT {ours}.*, {added} FROM {left} CROSS JOIN {right}", [*columns, name]

    def _unpivot(self, depth):
        source, _, columns = self._from(depth)
        turned = self._random.sample(columns, min(2, len(columns)))
        kept = [one for one in columns if one not in turned]
        value, key = self._names(2, columns)
        table = source.rpartition(" ")[0]
        listed = [*kept, key, value]
        return f"SELECT {', '.join(listed)} FROM {table} UNPIVOT ({value} FOR {key} IN ({', '.join(turned)}))", listed

    def _lateral(self, depth):
        source, alias, columns = self._from(depth)
        [name] = self._names(1, columns)
        items = f"array({alias}.{self._random.choice(columns)}, 'z')"
        return f"SELECT * FROM {source} LATERAL VIEW explode({items}) e{name} AS {name}", [*columns, name]

    def _grouped(self, depth):
        source, _, columns = self._from(depth)
        key, value = self._random.choices(columns, k=2)
        function = self._random.choice(["max({})", "CAST(count({}) AS STRING)", "array_join(collect_list({}), ',')"])
        names = [self._fresh(), self._fresh()]
        return f"SELECT {key} AS {names[0]}, {function.format(value)} AS {names[1]} FROM {source} GROUP BY 1", names

    def _window(self, depth):
        source, _, columns = self._from(depth)
        (value, order), name = self._random.choices(columns, k=2), self._fresh()
        return f"SELECT *, lag({value}) OVER (ORDER BY {order}) AS {name} FROM {source}", [*columns, name]

    def _starred(self, depth):
        source, alias, columns = self._from(depth)
        gone, first = self._random.choice(columns), self._fresh()
        kept = [one for one in columns if one != gone]
        added = f"{self._value(alias, columns)} AS {first}, concat({first}, 'z') AS {gone}"
        return f"SELECT * EXCEPT ({gone}), {added} FROM {source}", [*kept, first, gone]

    def _correlated(self, depth):
        source, alias, columns = self._from(depth)
        name, value = self._fresh(), f"{alias}.{self._random.choice(columns)}"
        return f"SELECT (SELECT concat(max(i.city), {value}) FROM bronze.x i) AS {name} FROM {source}", [name]
