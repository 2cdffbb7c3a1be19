"""Places where a program can keep one more value on each step."""

from dataclasses import dataclass

from .parts import Part

_NAMES = "history results seen collected log kept archive outputs samples trail items memo stats"


@dataclass
class Holder:
    store: str
    """Keeps `VALUE`."""
    setup: str = ""
    definitions: str = ""
    values: str = ""
    """An expression for all that is kept, where that is short."""
    trim: str = ""
    """Statements that keep it from growing."""

    @property
    def part(self):
        return Part(definitions=self.definitions, setup=self.setup)

    def keep(self, value):
        return self.store.replace("VALUE", value)


def holder(draw, *, may_be_bounded=True):
    """A stated bound makes plain values no leak, though graphs and pinned storage still are."""
    name = draw.name(_NAMES)
    function = draw.name("record remember track note_down collect publish")
    kind = draw.name("Recorder Tracker Journal Monitor Collector Registry")
    options = _containers(f"${name}") | _objects(name, kind) | _functions(name, function)
    if not may_be_bounded:
        del options["list of slots"]
    return options[draw.trait("holder", options)]


def _containers(box):
    def listed(store):
        trim = f"if len({box}) > 4:\n    del {box}[0]"
        return Holder(f"{store}  #!", f"{box} = []", values=box, trim=trim)

    def grouped(store, empty):
        group = f'{box}["train"]'
        return Holder(f"{store}  #!", f"{box} = {empty}", values=group, trim=f"del {group}[:-3]")

    return {
        "list": listed(f"{box}.append(VALUE)"),
        "list +=": listed(f"{box} += [VALUE]"),
        "list rebuilt": listed(f"{box} = [*{box}, VALUE]"),
        "list insert": listed(f"{box}.insert(0, VALUE)"),
        "list with two stores": Holder(
            f"{box}.append(step)\n{box}.append(VALUE)  #!", f"{box} = []", trim=f"del {box}[:-6]"
        ),
        "list of slots": Holder(f"{box}[step] = VALUE  #!", f"{box} = [None] * 1000"),
        "tuple": Holder(
            f"{box} += (VALUE,)  #!", f"{box} = ()", values=box, trim=f"{box} = {box}[-3:]"
        ),
        "linked list": Holder(f"{box} = (VALUE, {box})  #!", f"{box} = None"),
        "dict": Holder(
            f"{box}[step] = VALUE  #!",
            f"{box} = {{}}",
            values=f"{box}.values()",
            trim=f"{box}.pop(step - 6, None)",
        ),
        "ordered dict": Holder(
            f'{box}.update({{f"step-{{step}}": VALUE}})  #!',
            f"{box} = collections.OrderedDict()",
            trim=f"while len({box}) > 3:\n    {box}.popitem(last=False)",
        ),
        "defaultdict": grouped(f'{box}["train"].append(VALUE)', "collections.defaultdict(list)"),
        "setdefault": grouped(f'{box}.setdefault("train", []).append(VALUE)', "{}"),
        "nested": Holder(
            f'{box}["runs"][0].setdefault(step // 5, []).append({{"value": VALUE}})  #!',
            f'{box} = {{"name": "baseline", "runs": [{{}}]}}',
        ),
        "deque": Holder(
            f"{box}.append(VALUE)  #!",
            f"{box} = collections.deque()",
            values=box,
            trim=f"if len({box}) > 4:\n    {box}.popleft()",
        ),
        "queue": Holder(
            f"{box}.put(VALUE)  #!",
            f"{box} = queue.Queue()",
            trim=f"if {box}.qsize() > 3:\n    {box}.get()",
        ),
        "heap": Holder(
            f"heapq.heappush({box}, (-step, VALUE))  #!",
            f"{box} = []",
            trim=f"if len({box}) > 4:\n    heapq.heappop({box})",
        ),
        "callbacks": Holder(f"{box}.append(lambda value=VALUE: value)  #!", f"{box} = []"),
        "partials": Holder(f"{box}.append(functools.partial(print, VALUE))  #!", f"{box} = []"),
    }


def _objects(name, kind):
    box = f"${name}"
    return {
        "attribute": Holder(
            f"{box}.add(VALUE)  #!",
            f"{box} = {kind}()",
            f"""
            class {kind}:
                def __init__(self):
                    self.entries = []
                    self.count = 0

                def add(self, value):
                    self.count += 1
                    self.entries.append(value)  #!
            """,
            values=f"{box}.entries",
            trim=f"del {box}.entries[:-4]",
        ),
        "model attribute": Holder(
            f"$model.{name}.append(VALUE)  #!", f"$model.{name} = []", values=f"$model.{name}"
        ),
        "new attributes": Holder(
            f'setattr({box}, f"at_{{step}}", VALUE)  #!', f"{box} = types.SimpleNamespace()"
        ),
        "class attribute": Holder(
            f"{kind}().add(VALUE)  #!",
            definitions=f"""
            class {kind}:
                {name} = []

                def add(self, value):
                    self.{name}.append(value)  #!
            """,
            values=f"{kind}.{name}",
            trim=f"del {kind}.{name}[:-2]",
        ),
        "dataclass records": Holder(
            f"{box}.append({kind}(step, VALUE))  #!",
            f"{box} = []",
            f"""
            @dataclasses.dataclass
            class {kind}:
                number: int
                value: object
            """,
            values=f"[each.value for each in {box}]",
            trim=f"del {box}[:-4]",
        ),
        "dataclass field": Holder(
            f"{box}.values.append(VALUE)  #!",
            f"{box} = {kind}()",
            f"""
            @dataclasses.dataclass(slots=True)
            class {kind}:
                values: list = dataclasses.field(default_factory=list)
            """,
            values=f"{box}.values",
        ),
        "named tuples": Holder(
            f"{box}.append({kind}(number=step, value=VALUE))  #!",
            f"{box} = []",
            f'{kind} = collections.namedtuple("{kind}", "number value")',
        ),
        "thread local": Holder(
            f"{box}.values.append(VALUE)  #!", f"{box} = threading.local()\n{box}.values = []"
        ),
    }


def _functions(name, function):
    return {
        "global": Holder(
            f"{function}(VALUE)  #!",
            definitions=f"""
            {name.upper()} = []
            def {function}(value):
                {name.upper()}.append(value)  #!
            """,
            values=name.upper(),
        ),
        "closure": Holder(
            f"${function}(VALUE)  #!",
            f"${function} = make_{function}()",
            f"""
            def make_{function}():
                {name} = []

                def inner(value):
                    {name}.append(value)  #!
                    return len({name})

                return inner
            """,
        ),
        "default argument": Holder(
            f"{function}(VALUE)  #!",
            definitions=f"""
            def {function}(value, {name}=[]):  #!
                {name}.append(value)  #!
                return {name}
            """,
        ),
        "function attribute": Holder(
            f"{function}(VALUE)  #!",
            definitions=f"""
            def {function}(value):
                if not hasattr({function}, "{name}"):
                    {function}.{name} = []
                {function}.{name}.append(value)  #!
            """,
        ),
        "generator frame": Holder(
            f"${name}.send(VALUE)  #!",
            f"${name} = {function}()\nnext(${name})",
            f"""
            def {function}():
                received = []
                while True:
                    value = yield len(received)
                    received.append(value)  #!
            """,
        ),
    }
