"""Seeded kernels in the style of other GPUs: tiles, trees, scans and histograms in odd groups.

Each is written twice, in OpenCL C and in Python, and is free of races. All values are unsigned.
"""

import itertools
import math
import random
import re
from contextlib import contextmanager, nullcontext

import numpy as np

import vc4rt

BITS = {"uchar": 8, "ushort": 16, "uint": 32}
GROUPS = [(1,), (3,), (8,), (12,), (16,), (24,), (32,), (50,), (64,), (128,), (256,)]
GROUPS += [(3, 3), (4, 4), (8, 2), (8, 8), (5, 7), (16, 4), (16, 16), (32, 3), (1, 20)]
GROUPS += [(2, 3, 4), (4, 4, 4)]
INPUTS = 4096
SLOTS = 4  # of each work-item, in the output


class RandomTiles:
    def __init__(self, seed):
        self.name, self.rng = f"t{seed}", random.Random(seed)
        rng = self.rng
        self.local_size = rng.choice(GROUPS)
        self.g = math.prod(self.local_size)
        counts = [
            rng.randint(1, 3 if self.g > 32 else 7),
            rng.choice([1, 2, 3, 5]),
            rng.randint(1, 2),
        ]
        self.global_size = tuple(
            n * count for n, count in zip(self.local_size, counts, strict=False)
        )
        self.offset = tuple(rng.choice([0, 0, 0, 5]) for _ in self.local_size)
        self.items = math.prod(self.global_size)
        self.src_type, self.out_type = rng.choices([*BITS, "uint"], k=2)
        out = self._array(self.out_type, self.items * SLOTS)
        self.buffers = {
            "src": self._array(self.src_type, INPUTS),
            "out": out,
            "other": out if rng.random() < 0.3 else self._array(self.out_type, len(out)),
            "bins": self._array("uint", 300),
        }
        self.width = self.global_size[0]
        self.scalars = {
            "w": self.width,
            "n": rng.randint(1, self.items),
            "rounds": rng.randint(1, 5),
        }
        self._c, self._py, self._declarations, self._shared = [], [], [], {}
        self._indent, self._names = 1, itertools.count()
        self._slot = rng.choice(["gid * 4 + {}", "gid + {} * ITEMS", "(x * ROWS + y) * 4 + {}"])
        self._scratch = rng.choice([self.g, 2 * self.g])
        stages = [self._tile, self._tile, self._tree, self._scan, self._butterfly, self._histogram]
        stages += [self._compaction, self._permutation, self._flag, self._through_global]
        own = [self._store, self._strided_loop, self._private, self._global_atomic, self._stencil]
        self._stages = own if rng.random() < 0.25 else stages * 2 + own + [self._serial] * 2
        # Hosts round sizes up, so that whole groups may have nothing to do.
        column = "x" if self._stages is own else f"get_group_id(0) * {self.local_size[0]}"
        end, padded = rng.randint(1, self.width), rng.random() < 0.3
        first = "x" if self._stages is own else f"x - x % {self.local_size[0]}"
        with (
            self._nested(f"if ({column} < {end})", f"if {first} < {end}")
            if padded
            else nullcontext()
        ):
            for _ in range(rng.randint(1, 3)):
                self._stage()
            self._store(always=True)

    def _array(self, type_, count):
        bits = BITS[type_]
        return np.frombuffer(self.rng.randbytes(count * bits // 8), f"u{bits // 8}").copy()

    @property
    def arguments(self):
        scalars = map(np.uint32, self.scalars.values())
        return [*self.buffers.values(), vc4rt.Local(4 * self._scratch), *scalars]

    @property
    def _constants(self):
        return {"G": self.g, "ITEMS": self.items, "ROWS": self.items // self.width}

    @property
    def source(self):
        lines = [
            f"kernel void {self.name}(global const {self.src_type} *src,",
            f"  global {self.out_type} *out, global {self.out_type} *other, global uint *bins,",
            "  local uint *scratch, uint w, uint n, uint rounds) {",
            *(f"  const uint {name} = {value};" for name, value in self._constants.items()),
            *self._declarations,
            "  uint size = get_local_size(0) * get_local_size(1) * get_local_size(2);",
            "  uint lid = get_local_id(0) + get_local_size(0)",
            "      * (get_local_id(1) + get_local_size(1) * get_local_id(2));",
            "  uint group = get_group_id(0) + get_num_groups(0)",
            "      * (get_group_id(1) + get_num_groups(1) * get_group_id(2));",
            "  uint x = get_global_id(0) - get_global_offset(0);",
            "  uint y = get_global_id(1) - get_global_offset(1)",
            "      + get_global_size(1) * (get_global_id(2) - get_global_offset(2));",
            f"  uint gid = y * w + x, v = src[gid % {INPUTS}];",
            *self._c,
            "}\n",
        ]
        return "\n".join(lines)

    def expected(self):
        lists = {id(array): array.tolist() for array in self.buffers.values()}
        scope = {name: lists[id(array)] for name, array in self.buffers.items()}
        scope |= self._constants | self.scalars | {"size": self.g}
        head = f"def item(lid, group, x, y):\n gid = y * w + x; v = src[gid % {INPUTS}]\n yield\n"
        exec(head + "\n".join(self._py), scope)
        (lx, ly, lz), (gx, gy, gz) = ((*s, 1, 1)[:3] for s in (self.local_size, self.global_size))
        corners = itertools.product(range(0, gz, lz), range(0, gy, ly), range(0, gx, lx))
        for group, (z0, y0, x0) in enumerate(corners):
            scope |= {name: [0] * size for name, size in self._shared.items()}
            scope["scratch"] = [0] * self._scratch
            places = enumerate(itertools.product(range(lz), range(ly), range(lx)))
            running = [
                scope["item"](lid, group, x0 + x, (z0 + z) * gy + y0 + y)
                for lid, (z, y, x) in places
            ]
            while running:  # each yields at a barrier
                running = [item for item in running if next(item, "end") != "end"]
        return {name: scope[name] for name in self.buffers}

    # Text. Expressions are C that never goes negative, and that Python reads after `_python`.

    @staticmethod
    def _python(text):
        text = text.replace("/", "//").replace("&&", "and").replace("||", "or")
        return re.sub(r"\(uint\)|(?<=\d)u\b", "", text)

    def _line(self, c, py=None):
        self._c.append("  " * self._indent + c)
        self._py.append(" " * self._indent + (py or "pass"))

    def _set(self, target, value, type_="uint", declare=False):
        py = f"{self._python(target)} = ({self._python(value)}) % {1 << BITS[type_]}"
        self._line(f"{'uint ' * declare}{target} = {value};", py)

    def _let(self, value):
        self._set(name := f"a{next(self._names)}", value, declare=True)
        return name

    def _mix(self, value):
        self._set("v", self.rng.choice([f"v + ({value})", f"v * 3 + ({value})", f"v ^ ({value})"]))

    def _barrier(self):
        self._line("barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);", "yield")

    @contextmanager
    def _nested(self, c, py):
        self._line(f"{c} {{", f"{py}:")
        self._indent += 1
        yield
        self._indent -= 1
        self._line("}")

    def _if(self, test):
        return self._nested(f"if ({test})", f"if {self._python(test)}")

    @contextmanager
    def _for(self, start, test, step):
        """``test`` and ``step`` have {} for the variable."""
        i = self._let(start)
        test = test.format(i)
        with self._nested(f"while ({test})", f"while {self._python(test)}"):
            yield i
            self._set(i, step.format(i))

    def _maybe_if(self):
        tests = ["gid < n", "v & 1", "lid % 3", "x + 1 < w && y > 0", "lid < size / 2", "group & 1"]
        return self._if(self.rng.choice(tests) if self.rng.random() < 0.4 else "1")

    def _local(self, size, type_="uint"):
        if type_ == "uint" and size <= self._scratch and self.rng.random() < 0.2:
            return "scratch"
        name = f"l{next(self._names)}"
        self._declarations.append(f"  local {type_} {name}[{size}];")
        self._shared[name] = size
        return name

    def _fill(self, array, size, value, type_="uint"):
        with self._for("lid", f"{{}} < {size}", "{} + size") as i:
            self._set(f"{array}[{i}]", value.format(i), type_)
        self._barrier()

    # Stages. Each leaves its local memory free for the next.

    def _stage(self):
        if self._indent > 2 or self.rng.random() < 0.75:
            self.rng.choice(self._stages)()
        elif self.rng.random() < 0.3:
            with self._if(self.rng.choice(["group % 3", "src[group] & 1", "rounds > 2"])):
                self._stage()
        else:
            count = self.rng.choice(["rounds", "2", "src[group] % 3u", "group % 2 + 1"])
            with self._for("0", f"{{}} < {count}", "{} + 1") as i:
                self._mix(i)
                self._stage()

    def _tile(self):
        rng, type_ = self.rng, self.rng.choice([*BITS, "uint"])
        size = rng.choice([self.g, self.g + 4, 2 * self.g + 3, 5, 70, 700])
        tile, row = self._local(size, type_), rng.choice([4, 16, 18])
        copy = rng.choice(
            [
                f"src[(group * 7 + {{}}) % {INPUTS}]",
                f"src[{{0}} / {row} * 20 + {{0}} % {row} + group]",
                f"src[min({{}} + group * 3, {size}u)] * 5 + 1",
                "v + {}",
                "{0} * {0}",
            ]
        )
        if rng.random() < 0.3:
            self._fill_with_halo(tile, size, type_)
        else:
            self._fill(tile, size, copy, type_)
        with self._maybe_if():
            for _ in range(rng.randint(1, 2)):
                index = rng.choice(["lid + {}", "{}", f"lid % {row} * {row} + {{}}", "v / 4 + {}"])
                count = rng.choice(["1", "3", "rounds", "9"])
                with self._for("0", f"{{}} < {count}", "{} + 1") as i:
                    fits = index == "lid + {}" and count == "3" and size > self.g + 2
                    self._mix(f"{tile}[({index.format(i)}){'' if fits else f' % {size}'}]")
        self._barrier()

    def _fill_with_halo(self, tile, size, type_):
        """Some loads would leave the buffer but for their tests."""
        with self._for("lid", f"{{}} < {size}", "{} + size") as i:
            with self._if(f"{i} % 5 == 0"):
                self._set(f"{tile}[{i}]", self._guarded_load(f"group + {i}"), type_)
            with self._if(f"{i} % 5 != 0"):
                self._set(f"{tile}[{i}]", self._guarded_load(self.rng.choice([i, "x"])), type_)
        self._barrier()

    def _guarded_load(self, index):
        value, shift = self._let("7"), self.rng.choice([1, 2, 20])
        forms = [(f"{index} >= {shift}", f"{index} - {shift}")]
        forms += [(f"{index} < {shift}", f"{index} + {INPUTS - shift}")]
        test, at = self.rng.choice(forms)
        with self._if(test):
            self._set(value, f"src[{at}]")
        return value

    def _tree(self):
        part = self._local(self.g)
        self._fill(part, self.g, "v")
        if self.rng.random() < 0.5:
            with self._for(f"{1 << self.g.bit_length() - 1}", "{} > 0", "{} >> 1") as s:
                with self._if(f"lid < {s} && lid + {s} < size"):
                    self._set(f"{part}[lid]", f"{part}[lid] + {part}[lid + {s}]")
                self._barrier()
        else:
            with self._for("1", "{} < size", "{} * 2") as s:
                with self._if(f"lid % (2 * {s}) == 0 && lid + {s} < size"):
                    self._set(f"{part}[lid]", f"max({part}[lid], {part}[lid + {s}])")
                self._barrier()
        self._mix(f"{part}[0]")
        self._barrier()

    def _scan(self):
        halves, side = self._local(2 * self.g), self._let("0")
        self._fill(halves, self.g, "v")
        with self._for("1", "{} < size", "{} << 1") as d:
            total = self._let(f"{halves}[{side} + lid]")
            with self._if(f"lid >= {d}"):
                self._set(total, f"{total} + {halves}[{side} + lid - {d}]")
            self._set(side, f"G - {side}")
            self._set(f"{halves}[{side} + lid]", total)
            self._barrier()
        self._mix(f"{halves}[{side} + size - 1 - lid]")
        self._barrier()

    def _butterfly(self):
        type_ = self.rng.choice([*BITS])
        keys = self._local(self.g, type_)
        self._fill(keys, self.g, "v", type_)
        with self._for("1", "{} < size", "{} * 4") as j:
            other = self._let(f"lid ^ {j}")
            with self._if(f"{other} > lid && {other} < size && {keys}[lid] > {keys}[{other}]"):
                mine = self._let(f"{keys}[lid]")
                self._set(f"{keys}[lid]", f"{keys}[{other}]", type_)
                self._set(f"{keys}[{other}]", mine, type_)
            self._barrier()
        self._mix(f"{keys}[lid]")
        self._barrier()

    def _atomic(self, word, operation=None):
        operation = operation or self.rng.choice(["add", "add", "xor", "max", "min"])
        value = self.rng.choice(["1u", "1u", "v", "v % 4"])
        forms = {"add": "{} + {}", "xor": "{} ^ {}", "max": "max({}, {})", "min": "min({}, {})"}
        result = self._python(forms[operation].format(word, value))
        py = f"{self._python(word)} = ({result}) % 2**32"
        self._line(f"atomic_{operation}(&{word}, {value});", py)

    def _histogram(self):
        size = self.rng.choice([1, 7, 64, 256, 800])
        counts = self._local(size)
        self._fill(counts, size, self.rng.choice(["0", "{} * 1000"]))
        with (
            self._maybe_if(),
            self._for("0", self.rng.choice(["{} < 1", "{} < rounds"]), "{} + 1") as i,
        ):
            index = self.rng.choice([f"src[(gid + {i}) % {INPUTS}]", "lid / 3", "0", "v", i])
            self._atomic(f"{counts}[{index} % {size}]")
        self._barrier()
        self._mix(f"{counts}[lid % {size}]")
        self._barrier()

    def _compaction(self):
        """The order of the kept values is open, but not their sum."""
        count = f"c{next(self._names)}"
        self._declarations.append(f"  local uint {count}[1];")
        self._shared[count] = 1
        kept = self._local(self.g)
        self._fill(count, 1, "0")
        with self._if(self.rng.choice(["v & 2", "lid % 2 == 0", "1"])):
            py = f"{kept}[{count}[0]] = v; {count}[0] += 1"
            self._line(f"{kept}[atomic_inc({count})] = v;", py)
        self._barrier()
        with self._for("0", f"{{}} < {count}[0]", "{} + 1") as i:
            self._set("v", f"v + {kept}[{i}]")
        self._barrier()

    def _permutation(self):
        type_ = self.rng.choice([*BITS])
        moved = self._local(self.g, type_)
        turn = self.rng.choice(["src[group] % 64u", "group % 2", "rounds"])
        self._set(f"{moved}[(lid * 11 + {turn}) % G]", "v", type_)
        self._barrier()
        self._mix(f"{moved}[lid]")
        self._barrier()

    def _serial(self):
        """One work-item walks over an array, by steps that come from its contents."""
        type_ = self.rng.choice([*BITS, "uint"])
        array = self._local(self.g, type_)
        self._fill(array, self.g, "v", type_)
        with (
            self._if(
                f"lid == {self.rng.choice([0, self.g - 1])}" + self.rng.choice(["", " && v & 1"])
            ),
            self._for("v % 3", "{} < size", f"{{0}} + 1 + {array}[{{0}}] % 4") as i,
        ):
            self._mix(f"{array}[{i}]")
            self._set(f"{array}[{i}]", "v", type_)
            if type_ == "uint":
                self._atomic(f"{array}[v % G]")
        self._barrier()
        self._mix(f"{array}[lid]")
        self._barrier()

    def _flag(self):
        flag = self._local(2)
        self._fill(flag, 2, "0")
        with self._if(self.rng.choice(["v % 16 == 0", "lid == src[group] % G", "gid == n"])):
            self._set(f"{flag}[{self.rng.choice(['1', 'lid % 2'])}]", "group + 9")
        self._barrier()
        self._mix(f"{flag}[1]")
        self._barrier()

    def _through_global(self):
        """Neighbours in one row of a group exchange their slots."""
        first, second = self.rng.choices(["out", "other"], k=2)
        self._set(f"{first}[{self._slot.format(1)}]", "v", self.out_type)
        self._barrier()
        size = self.local_size[0]
        neighbour = self._let(f"x - x % {size} + (x + 1) % {size}")
        slot = self._slot.format(1).replace("gid", "(y * w + x)").replace("x", neighbour)
        self._mix(f"{second}[{slot}]")
        self._barrier()

    def _store(self, always=False):
        buffer = self.rng.choice(["out", "out", "other"])
        slots = self.rng.choice([[0], [2], [0, 1], [0, 1, 2], [3, 2, 1, 0], [0, 2]])
        with self._if("1") if always and self.rng.random() < 0.6 else self._maybe_if():
            for slot in slots:
                old = f" + other[{self._slot.format(self.rng.randrange(SLOTS))}]"
                value = f"(v >> {slot})" + old * (self.rng.random() < 0.25)
                self._set(f"{buffer}[{self._slot.format(slot)}]", value, self.out_type)

    def _strided_loop(self):
        end = self.rng.choice(["n", "ITEMS", f"{min(2 * self.items, INPUTS)}"])
        with self._for("gid", f"{{}} < {end}", self.rng.choice(["{} + ITEMS", "{} + n + 40"])) as i:
            self._mix(f"src[{i} % {INPUTS}]")

    def _stencil(self):
        with self._maybe_if():
            for _ in range(self.rng.randint(1, 4)):
                column = self.rng.choice(["x + 1", "max(x, 1u) - 1", "min(x + 2, w - 1)", "3 * x"])
                self._mix(f"src[y % 4 * w + {column}]")
            self._mix(self._guarded_load(self.rng.choice(["x", "y", "lid"])))

    def _private(self):
        array, size = f"p{next(self._names)}", self.rng.choice([2, 5, 20, 70])
        self._line(f"uint {array}[{size}];", f"{array} = [0] * {size}")
        with self._for("0", f"{{}} < {size}", "{} + 1") as i:
            self._set(f"{array}[{i}]", f"v + {i}")
        with self._for("0", "{} < rounds", "{} + 1") as i:
            index = self.rng.choice([i, "v", f"lid + {i}", "group"])
            self._set(f"{array}[({index}) % {size}]", "v * 5")
            self._mix(f"{array}[({self.rng.choice([i, 'v / 2', 'lid'])}) % {size}]")

    def _global_atomic(self):
        """Each word sees one operation, so the order of work-items cannot show."""
        start, operation = self.rng.choice([(0, "add"), (0, "add"), (256, "max"), (280, "xor")])
        size = 256 if operation == "add" else 20
        index = self.rng.choice(["lid", "0", "v", "group", "lid / 4", f"src[gid % {INPUTS}]"])
        with self._maybe_if():
            self._atomic(f"bins[{start} + {index} % {size}]", operation)
