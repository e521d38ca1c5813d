"""Seeded random kernels that are free of races, with their results worked out in Python.

Each work-item folds all its variables into one hash, and owns some slots of the writable buffers.
"""

import random
from contextlib import contextmanager
from functools import partial

import numpy as np

from tests.backend.expressions import ORACLE, TYPES, UINT, ULONG, Code, Expressions, cast

SLOTS = 32  # of each work-item, in each buffer
INPUTS = 300
ATOMICS = {"add": "{} + {}", "xor": "{} ^ {}", "min": "min({}, {})", "max": "max({}, {})"}


class RandomKernel:
    def __init__(self, seed):
        self.name = f"k{seed}"
        self.rng = rng = random.Random(seed)
        self.types = rng.choice([TYPES, TYPES[:6], TYPES[:6], TYPES[4:6]])
        self.e = Expressions(rng, self.types)
        self.cooperative = rng.random() < 0.35
        self.group = rng.choice([1, 5, 12, 16, 16, 17, 32, 40])
        self.items = self.group * rng.randint(1, max(40 // self.group, 2))
        self._c, self._py = [], []
        self._indent, self._names = 1, 0
        self._loops = []  # whether break and continue mean the same in both languages here
        self._budget = rng.choice([2, 3, 3, 4, 4, 5, 6, 8, 14])  # statements
        self._make_buffers()
        self._declare()
        self._top_level()
        self._finish()

    def _make_buffers(self):
        def array(type_, count):
            raw = np.frombuffer(self.rng.randbytes(count * type_.bits // 8), type_.dtype)
            return raw.copy()

        self.data_type, self.input_type = self.rng.choices(self.types, k=2)
        a = array(self.data_type, self.items * SLOTS)
        self.buffers = {
            "a": a,
            "b": a if self.rng.random() < 0.4 else array(self.data_type, len(a)),
            "src": array(self.input_type, INPUTS),
            "sums": array(UINT, 4 * len(ATOMICS)),
            "hashes": np.zeros(self.items, np.uint32),
        }
        self.scalar = self.rng.getrandbits(32)
        self._interleaved = self.rng.random() < 0.5
        index = f"* {self.items} + gid" if self._interleaved else f"+ gid * {SLOTS}"
        self._slot_form = f"{{}}[{{}} {index}]"

    @property
    def source(self):
        t, s = self.data_type.name, self.input_type.name
        return (
            f"kernel void {self.name}(global {t} *a, global {t} *b, global const {s} *src,\n"
            "    global uint *sums, global uint *hashes, uint scalar) {\n"
            + "\n".join(self._c)
            + "\n}\n"
        )

    def expected(self):
        lists = {id(array): array.tolist() for array in self.buffers.values()}
        scope = ORACLE | {name: lists[id(array)] for name, array in self.buffers.items()}
        scope["scalar"] = self.scalar
        exec("def item(gid, lid, tile, counts):\n yield\n" + "\n".join(self._py), scope)
        for first in range(0, self.items, self.group):
            shared = [0] * self.group, [0] * 4
            running = [scope["item"](first + n, n, *shared) for n in range(self.group)]
            while running:  # each yields at a barrier
                running = [item for item in running if next(item, "end") != "end"]
        return {name: scope[name] for name in self.buffers}

    # Text

    def _line(self, c, py=None):
        self._c += ["  " * self._indent + c] if c else []
        self._py += [" " * self._indent + py] if py else []

    def _assign(self, target, value):
        self._line(f"{target.c} = {value.c};", f"{target.py} = {value.py}")

    @contextmanager
    def _nested(self, c, py, loop=None):
        self._line(f"{c} {{", f"{py}:")
        self._indent += 1
        outer, self._loops = self._loops, self._loops + [loop] * (loop is not None)
        self._line("", "pass")
        yield
        self._loops = outer
        self._indent -= 1
        self._line("}")

    def _name(self, prefix):
        self._names += 1
        return f"{prefix}{self._names}"

    # Variables

    def _declare(self):
        rng, e = self.rng, self.e
        self._line("uint gid = get_global_id(0), lid = get_local_id(0);")
        if self.cooperative:
            self._tile_type = rng.choice([*self.types, UINT, UINT])
            self._line(f"local {self._tile_type.name} tile[{self.group}]; local uint counts[4];")
        e.leaves += [lambda _, n=n: Code(n, n) for n in ("gid", "gid", "lid", "scalar")]
        e.leaves += [self._input] * 2
        table = [rng.getrandbits(16) for _ in range(7)]
        self._line(f"constant ushort table[] = {{{str(table)[1:-1]}}};", f"table = {table}")
        e.leaves.append(partial(self._element, "table", 7))
        self._places, self._state, self._vectors = [], [], []
        for _ in range(70 if rng.random() < 0.05 else rng.randint(2, 4)):
            type_, name = rng.choice(self.types), self._name("v")
            value = cast(type_, Code(*(f"src[(gid + {self._names}) % {INPUTS}]",) * 2))
            self._line(f"{type_.name} {name} = {value.c};", f"{name} = {value.py}")
            self._add_place(type_, lambda _, name=name: Code(name, name))
            self._state.append(Code(name, name))
        for declare in (self._declare_array, self._declare_vectors, self._declare_union):
            if rng.random() < 0.2:
                declare()
        self._add_place(self.data_type, self._slot)
        self._places.append((self.data_type, self._slot))

    def _add_place(self, type_, place):
        self._places.append((type_, place))
        self.e.leaves.append(place)

    def _declare_array(self):
        type_, count = self.rng.choice(self.types), self.rng.choice([3, 8, 40])
        names = [self._name("p") for _ in range(self.rng.randint(1, 2))]
        for name in names:
            value = cast(type_, Code(*(f"i * {self._names} + gid",) * 2))
            self._line(
                f"{type_.name} {name}[{count}]; for (uint i = 0; i < {count}; i++) "
                f"{name}[i] = {value.c};",
                f"{name} = [{value.py} for i in range({count})]",
            )
            self._state.append(self._element(name, count, 0))
        self._add_place(type_, lambda depth: self._element(self._either(names), count, depth))

    def _declare_vectors(self):
        rng = self.rng
        type_, width = rng.choice(self.types), rng.choice([2, 3, 4, 4, 8, 16])
        for _ in range(2):
            name = self._name("w")
            value = self._loaded_vector(type_, width)
            self._line(f"{type_.name}{width} {name} = {value.c};", f"{name} = {value.py}")
            lanes = [Code(f"{name}.s{n:x}", f"{name}[{n}]") for n in range(width)]
            self._add_place(type_, lambda _, lanes=lanes: rng.choice(lanes))
            self._state += lanes
            self._vectors.append((name, type_, width))

    def _declare_union(self):
        self._line(
            "union { uint word[2]; uchar byte[8]; } u = {{gid * 0x9e3779b9u, scalar}};",
            "byte = memoryview(bytearray(8)); word = byte.cast('I');"
            " word[0] = T_uint.wrap(gid * 0x9e3779b9); word[1] = scalar",
        )
        self._add_place(TYPES[1], partial(self._element, Code("u.byte", "byte"), 8))
        self._add_place(UINT, partial(self._element, Code("u.word", "word"), 2))
        self._state += [Code(f"u.word[{n}]", f"word[{n}]") for n in range(2)]

    def _index(self, count, depth):
        n = self.rng.randrange(count)
        if depth >= -1 and self.rng.random() < 0.6:
            return self.e.below(count, depth)
        return Code(*(self.rng.choice([f"{n}", f"((gid + {n}) % {count})"]),) * 2)

    def _element(self, array, count, depth):
        array, index = Code(array, array) if isinstance(array, str) else array, self._index
        return Code(*(f"{a}[{i}]" for a, i in zip(array, index(count, depth), strict=True)))

    def _input(self, depth):
        return self._element("src", INPUTS, depth)

    def _either(self, names):
        """Return one of the pointers, perhaps chosen at run time."""
        if len(names) == 1 or self.rng.random() < 0.7:
            return Code(*(self.rng.choice(names),) * 2)
        test = self.rng.choice(["gid % 3", "scalar & 1", "v1 & 1"])
        return Code(
            f"({test} ? {names[0]} : {names[1]})", f"({names[0]} if {test} else {names[1]})"
        )

    def _slot(self, depth):
        return Code(*map(self._slot_form.format, self._either("ab"), self._index(3, depth)))

    def _slot_at(self, buffer, index):
        return Code(*(self._slot_form.format(buffer, index),) * 2)

    def _loaded_vector(self, type_, width):
        at = self._index(INPUTS - width, 0)
        return Code(
            f"convert_{type_.name}{width}(vload{width}(0, src + {at.c}))",
            f"[T_{type_.name}.wrap(x) for x in src[{at.py}:][:{width}]]",
        )

    # Statements

    def _top_level(self):
        while self._budget > 0:
            if not self.cooperative or self.rng.random() < 0.6:
                self._statement()
            elif self.rng.random() < 0.6:
                self._exchange()
            else:
                n = self._name("round")
                c, py = f"for (uint {n} = 0; {n} <= scalar % 3; {n}++)", "range(scalar % 3 + 1)"
                with self._nested(c, f"for {n} in {py}", loop=False):
                    self._exchange()
                    self._statement()

    def _exchange(self):
        self._budget -= 1
        barrier = partial(self._line, "barrier(CLK_LOCAL_MEM_FENCE);", "yield")
        counts = self.rng.random() < 0.25
        self._assign(Code("tile[lid]", "tile[lid]"), self.e.of(self._tile_type))
        if counts:
            self._line(
                "if (lid == 0) for (int i = 0; i < 4; i++) counts[i] = 0;", "counts[:] = [0] * 4"
            )
            barrier()
            self._atomic("counts", 0)
        barrier()
        type_, place = self.rng.choice(self._places)
        shared = ("counts", 4) if counts else ("tile", self.group)
        self._assign(place(0), cast(type_, self._element(*shared, 1)))
        barrier()

    def _block(self):
        for _ in range(self.rng.randint(1, 3)):
            self._statement()

    def _statement(self):
        self._budget -= 1
        kinds = [self._assignment] * 6 + [self._leave, self._global_atomic, self._record]
        kinds += [self._vector_statement] * len(self._vectors) + [self._leave] * any(self._loops)
        if self._budget > 0 and self._indent < 6:
            kinds += [
                self._if,
                self._if,
                self._if,
                self._loop,
                self._loop,
                self._switch,
                self._gotos,
            ]
        self.rng.choice(kinds)()

    def _assignment(self):
        type_, place = self.rng.choice(self._places)
        self._assign(place(1), self.e.of(type_))

    def _record(self):
        """Update neighbouring slots in some order, as code does with the fields of a struct."""
        rng, wrap = self.rng, partial(cast, self.data_type)
        first = rng.randrange(3)
        for n in rng.choice([[0, 1, 2], [3, 2, 1, 0], [0, 1], [0, 2, 1, 0]]):
            target, other = (
                self._slot_at(rng.choice("aaab"), first + i) for i in (n, rng.randrange(4))
            )
            self._assign(
                target, wrap(Code(*map("{} ^ {}".format, other, self.e.of(self.data_type, 0))))
            )

    def _vector_statement(self):
        rng = self.rng
        name, type_, width = rng.choice(self._vectors)
        other, wrap = rng.choice(self._vectors)[0], f"T_{type_.name}.wrap"
        pairs, order = f"for x, y in zip({name}, {other})", rng.choices(range(width), k=width)
        op = rng.choice("^|&" if type_.signed else "+-*^")
        values = [
            Code(f"{name} {op} {other}", f"[{wrap}(x {op} y) {pairs}]"),
            Code(f"{name} < {other} ? ~{name} : {other}", f"[{wrap}(~x) if x < y else y {pairs}]"),
            Code(f"{other}.s{''.join(f'{n:x}' for n in order)}", f"[{other}[n] for n in {order}]"),
            self._loaded_vector(type_, width),
        ]
        if self._interleaved or rng.random() < 0.6:
            self._assign(Code(name, name), rng.choice(values))
            return
        buffer, at, t = rng.choice("ab"), self._index(SLOTS - width, 0), self.data_type.name
        self._line(
            f"vstore{width}(convert_{t}{width}({name}), 0, {buffer} + gid * {SLOTS} + {at.c});",
            f"at = gid * {SLOTS} + {at.py}; {buffer}[at:at + {width}] = map(T_{t}.wrap, {name})",
        )

    def _global_atomic(self):
        if self.rng.random() < 0.5:
            self._atomic("sums", self.rng.randrange(len(ATOMICS)))

    def _atomic(self, array, kind):
        """Each word sees one commutative operation, so the order of work-items cannot show."""
        (name, form), at, value = [*ATOMICS.items()][kind], self._index(4, 0), self.e.of(UINT, 1)
        self._line(
            f"atomic_{name}({array} + {4 * kind} + {at.c}, {value.c});",
            f"at = {4 * kind} + {at.py}; {array}[at] = "
            f"T_uint.wrap({form.format(f'{array}[at]', value.py)})",
        )

    def _leave(self):
        words = ["break", "continue"] * 2 * (self._loops[-1:] == [True])
        if words := words + ["return"] * (not self.cooperative and self._indent > 1):
            word, test = self.rng.choice(words), self.e.test()
            self._line(f"if {test.c} {word};", f"if {test.py}: {word}")

    def _if(self):
        test = self.e.test()
        with self._nested(f"if {test.c}", f"if {test.py}"):
            self._block()
        if self.rng.random() < 0.4:
            with self._nested("else", "else"):
                self._block()

    def _loop(self):
        n, limit = self._name("i"), self.rng.randint(2, 5)
        count = self.rng.choice([self.e.below(limit), Code(*(f"scalar % {limit} + 1",) * 2)])
        c = f"for (uint {n} = 0, {n}_end = {count.c}; {n} < {n}_end; {n}++)"
        with self._nested(c, f"for {n} in range({count.py})", loop=True):
            self.e.leaves.append(lambda _: Code(n, n))
            self._block()
            self.e.leaves.pop()

    def _switch(self):
        hit, key = self._name("hit"), self.e.below(6)
        self._line("", f"{hit}, {hit}_key = False, {key.py}")
        with self._nested(f"switch {key.c}", "for _ in [0]", loop=False):
            for case in [*self.rng.sample(range(6), self.rng.randint(1, 3)), None]:
                label = "default:" if case is None else f"case {case}:"
                with self._nested(label, f"if {hit} or {case} in (None, {hit}_key)"):
                    self._line("", f"{hit} = True")
                    self._statement()
                    if self.rng.random() < 0.6:
                        self._line("break;", "break")

    def _gotos(self):
        """A cycle that can be entered at any of its blocks, which makes it irreducible."""
        g, count = self._name("g"), self.rng.randint(2, 3)

        def maybe_jump():
            test, target = self.e.test(), self.rng.randint(0, count)
            self._line(
                f"if ({g}_fuel-- > 0 && {test.c}) goto {g}_{target};",
                f"{g}_fuel -= 1; {g} = {target} if {g}_fuel >= 0 and {test.py} else {g} + 1",
            )

        with self._nested("", "if True", loop=False):
            self._line(f"int {g}_fuel = 4;", f"{g}_fuel, {g} = 4, -1")
            maybe_jump()
            self._line("", f"while {g} < {count}:")
            self._indent += 1
            for block in range(count):
                with self._nested(f"{g}_{block}:", f"if {g} == {block}"):
                    self._statement()
                    maybe_jump()
            self._indent -= 1
            self._line(f"{g}_{count}:;")

    def _finish(self):
        self._line("uint hash = 0;", "hash = 0")
        for value in self._state:
            c, py = cast(ULONG, value) if self.types is TYPES else cast(UINT, value)
            both = (f"{c} ^ {c} >> 16 >> 16", f"{py} ^ {py} >> 32")
            self._assign(
                Code("hash", "hash"), cast(UINT, Code(*map("hash * 33 + ({})".format, both)))
            )
        self._assign(Code("hashes[gid]", "hashes[gid]"), Code("hash", "hash"))


# Each declares `o` with a value that the language leaves open. `n` is a uint.
OPEN_VALUES = [
    "int o;",
    "int o; if (n % 5 == 7 - zero) o = 1;",
    "int t[3]; for (int i = 0; i < 2; i++) t[i] = n; int o = t[2] + t[n & 1];",
    "int t[3] = {1, 2, 3}, i = 5, o = t[i];",
    "int4 t = n; int i = 6, o = t[i];",
    "int4 t; t.xy = n; int o = t.w;",
    "int t = INT_MIN, d = -1, o = t / d;",
    "int d = n & 0, o = (int)n % d;",
    "int o = (int)(n | 0x7fffffff) / 2 * 4 + INT_MAX;",
    "float t = 1e30f; int o = t;",
]


class AwkwardKernel(RandomKernel):
    """Also uses open values harmlessly, shares vectors with a neighbour, and takes a lock.

    Other compilers may make anything of the first, so only the Python is its oracle.
    """

    LOCK = 4 * len(ATOMICS)  # in `sums`; the word after it counts, and then come the vectors

    def _make_buffers(self):
        super()._make_buffers()
        extra = np.zeros(4 + 2 * self.items + 2, np.uint32)
        self.buffers["sums"] = np.concatenate([self.buffers["sums"], extra])

    def _statement(self):
        if self.rng.random() < 0.4:
            self.rng.choice([self._open_value] * 2 + [self._components, self._locked])()
        super()._statement()

    def _open_value(self):
        type_, place = self.rng.choice(self._places)
        target, value = place(1), self.e.of(type_)
        plain, masked = f"{target.c} = {value.c};", f"{target.c} = {value.c} ^ zero;"
        use = self.rng.choice(
            [
                f"if (o > 0) {plain} else {masked}",
                f"switch (o) {{ case 1: case 5: {plain} break; default: {masked} }}",
                f"zero *= 9 / o; {masked}",
            ]
        )
        self._line(
            f"{{ uint n = {self.e.of(UINT, 1).c}, zero = get_global_offset(0); "
            f"{self.rng.choice(OPEN_VALUES)} {use} }}",
            f"{target.py} = {value.py}",
        )

    def _components(self):
        value, at = self.e.of(UINT), self.LOCK + 4
        self._line(
            f"{{ global uint4 *pair = (global uint4 *)(sums + {at}) + gid / 2; uint n = {value.c}; "
            "if (gid & 1) pair->odd ^= n; else pair->zx ^= n; }",
            f"for at in 0, 2: sums[{at} + gid // 2 * 4 + gid % 2 + at] ^= {value.py}",
        )

    def _locked(self):
        value, lock = self.e.of(UINT, 1), f"sums + {self.LOCK}"
        inside = (
            f"sums[{self.LOCK + 1}] += n; mem_fence(CLK_GLOBAL_MEM_FENCE); atomic_xchg({lock}, 0);"
        )
        form = self.rng.choice(
            [
                f"for (int done = 0; !done;) if (!atomic_xchg({lock}, 1)) {{ {inside} done = 1; }}",
                f"while (atomic_cmpxchg({lock}, 0, 1)) {{}} {inside}",
            ]
        )
        self._line(
            f"{{ uint n = {value.c}; {form} }}",
            f"sums[{self.LOCK + 1}] = T_uint.wrap(sums[{self.LOCK + 1}] + {value.py})",
        )
