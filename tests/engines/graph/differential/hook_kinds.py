"""Kinds of attribute whose code goes through each of the hooks, at the edges of what they may assume.

The templates are those of attribute_kinds.py.
"""

from attribute_kinds import kind

LETTERS = "$a.add(Msg('a', $k)) ~ $a.add(Msg('b', $k)) ~ $a.discard(Msg('a', $k)) ~ $a.add(Msg('a', $v))"

FILTERS = [
    kind(  # loops, and what happens to the set and to the filter's names while they run
        "$a = set() ~ $a = {Msg('a', 0), Msg('b', 1)}",
        "sum(m.kind == 'a' and m.body for m in $a) % 3 ~ sum(m.kind == 'b' and m.body > 0 for m in $a)",
        """bool($a) ~ not $a ~ any([m.kind == 'a' and m.body == $k for m in $a]) ~ Msg('b', $k) in $a
        {Msg('a', $k), Msg('b', 1)} <= $a ~ $a.issuperset([Msg('a', $k)]) ~ $a.isdisjoint({Msg('b', $k)})""",
        LETTERS
        + r"""
        n = 0\nfor m in $a:\n    if m.kind == 'a' and m.body != $k: n += 1\n$a.add(Msg('b', n % 3))
        n = 0\nfor m in $a:\n    if m.kind != 'a': continue\n    n += m.body\n$a.add(Msg('b', n % 3))
        n = 0\nfor m in $a:\n    if m.kind == 'a': n += 1\n    else: n += 2\n$a.add(Msg('b', n % 3))
        n = 0\nfor m in $a:\n    if m.kind == 'a': n += 1\n    n += 1\n$a.add(Msg('b', n % 3))
        n = 0\nfor m in $a:\n    if m.body > n: n = m.body\n$a.add(Msg('b', n))
        n = $k\nfor m in $a:\n    if m == Msg('a', n): break\nelse: $a.add(Msg('a', n))
        n = $k\nfor m in $a:\n    if m.kind == 'a' and m.body == n:\n        $a.remove(m)\n        break
        !for m in $a:\n    if m.kind == 'a' and m.body == 1: $a.add(Msg('b', 2))
        !for m in $a:\n    if m.kind == 'a' and m.body == 1: $a.discard(Msg('a', 2))
        !for m in $a:\n    if m.kind == 'b' and m.body == 1: held = $a; held.add(Msg('a', 0))
        for m in $a:\n    if m.kind == 'b' and m.body == 1: $a = {Msg('a', len($a) % 3)}
        m = None\nfor m in $a:\n    if m.kind == 'c': pass\nif m is not None: $a.add(Msg('a', 2))
        n = 0\nfor m in $a:\n    if m.kind == 'a': n += len($a | {0})\n$a.add(Msg('b', n % 3))
        n = [0]\nfor m in $a:\n    if m.body > n[0]: n.insert(0, m.body)\n$a.add(Msg('b', n[0]))
        any = lambda each: len(list(each)) > 1\nif any(m.kind == 'a' for m in $a): $a.add(Msg('b', 2))
        for m in list($a):\n    if m.kind == 'a': $a.remove(m); $a.add(Msg('b', m.body))
        n = [0]\nfor m in tuple($a):\n    if m.body > n[0]: n.insert(0, m.body)\n$a.add(Msg('b', n[0]))
        list = lambda s: s.add(Msg('b', 2)) or s\n[m for m in list($a) if m.kind == 'a']
        $a -= set(filter(lambda m: m.body == $k, $a)) ~ $a -= {m for m in $a if m == Msg('a', body=$k)}
        n = 0\nlazy = filter(lambda m: m.body == n, $a)\nn = 1\n$a.add(Msg('b', len([*lazy])))
        $a = $a | {Msg('b', $k)} ~ $a = $a - {Msg('a', $k)} ~ old = $a\n$a = $a | {Msg('b', 2)}\nold.clear()
        for m in $a:\n    if m.kind == 'a': $a = $a - {m}
        $a |= {Msg('a', $k), Msg('b', 0)} ~ $a -= {Msg('b', $k)} ~ $a.update({Msg('b', $k)}) ~ $a -= $a""",
    ),
    kind(  # a filter that reads the state
        r"$a = set()\n$a_at = 0\n$a_by = {0: 1, 1: 0}",
        """len([m for m in $a if m.body == $a_at]) ~ len(select($a, lambda m: m.body > $a_at)) % 3
        sum(m.body == $a_by[0] for m in $a) ~ len([m for m in $a if m.body == $a_by.get(m.body)]) % 3
        !len([m for m in $a if m.kind == 'a' and m.body == $a_by[2]]) ~ $a_at
        len(select($a, lambda m: abs(m.body) == $a_at)) ~ len(select($a, lambda m: m.body in $a_by)) % 3""",
        "any(m.body == $a_at + 1 for m in $a) ~ all(m.body <= $a_at or m.kind == 'b' for m in $a)",
        LETTERS
        + r"""
        $a_at = $v ~ $a_at = ($a_at + 1) % 3 ~ $a_by[$k] = 1 ~ $a_by[0] = $k
        for m in $a:\n    if m.body > $a_at: $a_at = m.body
        for m in $a:\n    if m.body > $a_at: setattr(self, '$n_at', m.body)
        lazy = (m for m in $a if m.body == $a_at)\n$a_at = $k\n$a.add(Msg('b', len(list(lazy))))
        def keep(m): return m.body == $a_at\n$a -= set(select($a, keep))
        n = $k\ndef keep(m): return abs(m.body) == n\n$a -= set(select($a, keep))
        n = [$k]\n$a -= set(select($a, lambda m: m.body in n))
        $a_at = $k\n$a -= set(select($a, lambda m: int(m.body) == $a_at))
        for n in range(2): $a_at = len(select($a, lambda m, n=n: int(m.body) == n))""",
    ),
    kind(  # filters that call functions, which may have effects
        r"$a = set()\n$a_at = 0 ~ $a = {Msg('a', 1)}\n$a_at = 1",
        """$a_at ~ len([m for m in $a if (lambda: m.body)() == $k])
        sum(m.kind.upper() == 'A' for m in $a) % 3""",
        "any(max(m.body, 1) == $k for m in $a) ~ any(getattr(m, 'body') in {0, $a_at} for m in $a)",
        LETTERS
        + r"""
        $a_at = $v ~ n = $k\ndef keep(m): return m.body == n\n$a_at = len([m for m in $a if keep(m)])
        def keep(m): return m.body == $a_at\n$a_at = len([m for m in $a if keep(m)])
        def keep(m): $a_at = 2\n[m for m in $a if keep(m)] ~ def keep(m): $a_at = 2\nselect($a, keep)
        n = 0\ndef keep(m): nonlocal n; n += 1\n[m for m in $a if keep(m)]\n$a_at = n % 3
        n = 0\ndef keep(m): nonlocal n; n = 1\nselect($a, keep)\n$a_at = n
        n = 0\ndef keep(m): return m.body > n\nfor m in $a:\n    if keep(m): n = m.body\n$a_at = n
        def keep(m): require(m.body != 1)\n[m for m in $a if keep(m)]\n$a_at = 1
        def keep(m): return m.body == 2 and choose([0, 1])\n$a_at = min(len([m for m in $a if keep(m)]), 1)
        seen = []\ndef keep(m): seen.append(m)\n[m for m in $a if keep(m)]\n$a_at = len(seen) % 3
        !def keep(m): return 1 // m.body > 5\n$a_at = any([keep(m) for m in $a]) + 1""",
    ),
    kind(  # members of several shapes, on which a filter may raise
        "$a = set() ~ $a = {(0, 1)}",
        """len([m for m in $a if isinstance(m, Msg | Pair)]) % 3 ~ !len([a for a, b in $a if b == $k]) % 3
        !len([m for m in $a if m[0] == $k]) % 3 ~ sum(type(m) is tuple and m[1:] == (1,) for m in $a) % 3
        len([m for m in $a if m in (None, (0, 1), Mode.A)]) % 3 ~ sum(m is Mode.B for m in $a)
        !len([m for m in $a if m is not None and m < (1, 0)]) % 3
        sum(1 for m in $a if isinstance(m, str) and m.startswith('a'))""",
        """any(isinstance(m, Mode) and m.value == $k for m in $a) ~ any(m is None for m in $a)
        all(not isinstance(m, tuple) or len(m) == 2 for m in $a)""",
        """$a.add(($k, 1)) ~ $a.add(Pair(2, 2)) ~ $a ^= {None} ~ $a.add(Mode($k)) ~ $a.add(Msg(0, 0))
        $a.add('ab') ~ $a.add((0, 0, 0)) ~ $a.discard((0, 1)) ~ $a.clear()""",
    ),
    kind(  # the keys of a dict
        "$a = {} ~ $a = {('a', 0): 0, ('b', 0): 1} ~ $a = Counter() ~ $a = defaultdict(int)",
        """sum(v for (t, k), v in $a.items() if t == 'a') % 3 ~ len([k for k in $a if k[1] == $k])
        len([k for k in $a.keys() if k[0] == 'b']) % 3 ~ len(select($a, lambda k: k[1] == $k))
        sum(1 for k, v in $a.items() if k[0] == 'a' and v) % 3 ~ len($a) % 3""",
        "any(v and k[0] == 'a' for k, v in $a.items()) ~ not $a ~ all(k[1] != $k for k in $a)",
        r"""$a['a', $k] = 1 ~ $a['b', $k] = 0 ~ $a.pop(('a', $k), None) ~ $a['a', 0] = $v
        for k, v in $a.items():\n    if k[0] == 'a': $a[k] = (v + 1) % 2
        !for k in $a:\n    if k == ('a', 0): $a['b', 0] = 1
        for k, v in list($a.items()):\n    if k[0] == 'a': $a['a', 0] = 1; $a['b', k[1]] = v
        !for k in $a:\n    if k[0] == 'b': del $a[k]
        for k in [k for k in $a if k[0] == 'b']: del $a[k]
        $a['b', 1] = min((k[1] for k in $a if k[0] == 'a'), default=0) % 2""",
    ),
]

VIEWS = [
    kind(  # arguments that replace, change or let go of the container
        r"$a = {0: 0}\n$a_old = {} ~ $a = {}\n$a_old = {1: 1}",
        "$a.get($k, 0) ~ $a_old.get($k, 0) ~ $a.get(len(list($a)), 1) ~ len($a_old) % 3",
        "bool($a) ~ bool($a and $a_old) ~ $k in $a.keys() ~ (1 if $a_old else 0) == 1",
        r"""$a[setattr(self, '$n', {}) or 0] = $k ~ $a.setdefault($k, $a.clear() or 1)
        $a[$a.pop(0, 1)] = $k ~ $a[(held := $a).get(1, 0)] = 2\nheld[2] = 0 ~ $a[$k] = $v
        $a.setdefault(self.__dict__.update($n_old=$a, $n={}) or 1, 2) ~ $a, $a_old = $a_old, $a
        max($a, $a_old, key=len)[$k] = 1 ~ ($a or $a_old)[0] = $k ~ len = lambda d: d.clear()\nlen($a)
        keys = iter($a)\n$a.pop(2, 0)\n$a_old = dict($a) ~ $a_old = {k: $k for k in $a}
        while $a: del $a[min($a)] ~ require($a and not $a_old)\n$a_old[0] = 0
        $a.pop($k, 0)\nif not $a: $a_old[2] = 2""",
    ),
    kind(  # values that change in place behind a look that keeps nothing
        "$a = {0: [0], 1: [1]} ~ $a = [[0], [1]]",
        "$a[$k % 2][0] ~ len($a) ~ $a[1][-1]",
        "$a[0] == $a[1] ~ bool($a) and $a[0][0] == $k",
        r"""$a[$k % 2][0] = $v ~ for e in ($a.values() if type($a) is dict else $a): e[0] = (e[0] + 1) % 3
        if type($a) is dict:\n    for e in $a.values(): e[0] = $k
        if type($a) is list:\n    for e in $a: e[0] = $k
        if type($a) is list: $a[1:][0][0] = $k ~ if type($a) is list: max($a)[0] = 0
        if type($a) is dict: sorted($a.items())[0][1][0] = $k
        $a[0][0] += 1\n$a[0][0] %= 3 ~ $a[0], $a[1] = $a[1], $a[0]""",
    ),
    kind(  # sets in an order that cannot matter
        "$a = {'a'} ~ $a = {'a', 'b', 'c'}",
        "len(''.join($a)) % 3 ~ len(str($a)) % 3 ~ len([*$a]) % 3 ~ len(dict.fromkeys($a)) % 3",
        "type($a) is set ~ type(self) is Generated and 'a' in $a ~ sorted(list($a))[:1] == ['b']",
        r"""$a.add('abc'[$k]) ~ $a.discard('abc'[$k]) ~ while $a: $a.pop() ~ if len($a) == 1: $a.pop()
        xs = []\nxs += $a\n$a = set(sorted(xs)[1:]) ~ !one, two = $a\n$a = {min(one, two)}
        $a = set(map(str, $a)) | {'c'} ~ $a = {e for pair in zip($a, $a) for e in pair} - {'b'}""",
    ),
]

HOOKED = [*FILTERS, *VIEWS]
