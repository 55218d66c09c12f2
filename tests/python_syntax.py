"""Functions that together use every statement and expression of Python 3.15."""

#: One statement for each piece of syntax, the additions of Python 3.15 included.
STATEMENTS = [
    "merged = {**{word: i} for i, word in enumerate(words)}",
    "flat = [*pair for pair in words], {*pair for pair in words}, (*pair for pair in words)",
    "text = t'{words!r:>{size}} {{é}}' t'b', f'{size=} {words[0]:{size}d}', b'x', ...",
    "type Pair[T: int = int, *Ts, **P] = tuple[T, *Ts]",
    "total: int = (count := len(words)) if words else -size",
    "del words[0], words[1:2, ::3]",
    "assert 0 < size <= 3 and not words or size is None, 'message'",
    "global cache",
    "cache = [{words.T}, {size}]",
    "import os.path as path, math; from math import sqrt",
    "with open(words) as first, open(size): pass",
    "try:\n    size //= 2\nexcept KeyError, ValueError:\n    raise TypeError from None\n"
    "else:\n    size @= 1\nfinally:\n    print(*words, **size)",
    "try:\n    pass\nexcept* OSError as group:\n    yield group",
    "match words:\n    case [1, *rest] | {'a': None, **rest} if rest:\n"
    "        yield from rest\n    case str(x=2) as text:\n        pass",
    "while size:\n    if size % 2: continue\n"
    "    elif size ^ 1: break\nelse:\n    size = ~size << 1",
    "@staticmethod\nclass Table[T](dict, metaclass=type):\n    entries = {1: 2, **{}}",
    "async def fetch(first, /, *rest, key=lambda x=1: x, **options):\n    "
    "nonlocal size\n    async with first:\n        async for each in rest:\n            await each",
    "for size in [größe for größe in words]:\n\tsize = (size +  # a comment\n 1j)",
    "return frozendict(a=+size), size | 1 & 2 >> 3, size ** 2 - 1 / 2, size not in words",
]
SOURCES = [
    "def check(words, size):\n    " + statement.replace("\n", "\n    ") for statement in STATEMENTS
]
