"""Every schedule of some processes, each run from the start on plain objects. It uses nothing of mcheck."""

import copy
import threading


class TooMany(Exception):
    pass


class _Over(BaseException):
    pass


class Path:
    """One schedule: it follows `prefix`, then takes first options and notes the ones that it passed up."""

    def __init__(self, prefix):
        self.prefix, self.taken, self.passed_up = prefix, [], []
        self.home = threading.Semaphore(0)
        self.waiting = {}  # each paused process's turnstile, to its condition
        self.running = None
        self.raised = self.over = False

    def choose(self, options):
        turn = len(self.taken)
        if turn >= len(self.prefix):
            self.passed_up += [[*self.taken, other] for other in range(1, len(options))]
        self.taken.append(self.prefix[turn] if turn < len(self.prefix) else 0)
        return options[self.taken[-1]]

    def wait_until(self, condition):
        turnstile = self.running
        if not self.over:
            self.waiting[turnstile] = condition
            self.home.release()
            turnstile.acquire()
        if self.over:
            raise _Over

    def tool(self, obj, failures=0):
        path, left = self, [failures]

        def call(name, arguments):
            if path.running is None:
                return getattr(obj, name)(*arguments)
            arguments = copy.deepcopy(arguments)
            path.wait_until(lambda: True)
            fate = path.choose(["fine", "before", "after"]) if left[0] else "fine"
            left[0] -= fate != "fine"
            reply = None if fate == "before" else getattr(obj, name)(*arguments)
            if fate != "fine":
                raise TimeoutError
            return copy.deepcopy(reply)

        names = [name for name, member in vars(type(obj)).items() if callable(member) and name != "__init__"]
        methods = {name: lambda _, *arguments, name=name: call(name, arguments) for name in names}
        return type("Proxy", (), methods)()

    def _live(self, turnstile, body):
        turnstile.acquire()
        try:
            if not self.over:
                body()
        except _Over:
            pass
        except Exception:
            self.raised = True
        self.home.release()

    def _turn(self, turnstile):
        del self.waiting[turnstile]
        self.running = turnstile
        turnstile.release()
        self.home.acquire()
        self.running = None

    def run(self, bodies, summary):
        """How it ends, and in what state."""
        for body in bodies:
            turnstile = threading.Semaphore(0)
            self.waiting[turnstile] = lambda: True
            threading.Thread(target=self._live, args=(turnstile, body), daemon=True).start()
        while not self.raised and (ready := [one for one, condition in self.waiting.items() if condition()]):
            self._turn(self.choose(ready))
        ending = ("raised", None) if self.raised else ("stuck" if self.waiting else "done", summary())
        self.over = True
        while self.waiting:
            self._turn(next(iter(self.waiting)))
        return ending


def endings(source, most):
    """Of the class `System` in this source, whose processes are its methods named `p...`."""
    code, found, pending = compile(source, "<system>", "exec"), set(), [[]]
    for _ in range(most):
        if not pending:
            return found
        path = Path(pending.pop())
        names = {"Protocol": object, "process": lambda method: method}
        names |= {"tool": path.tool, "choose": path.choose, "wait_until": path.wait_until}
        exec(code, names)
        system = names["System"]()
        bodies = [getattr(system, name) for name in vars(names["System"]) if name.startswith("p")]
        found.add(path.run(bodies, system.summary))
        pending += path.passed_up
    raise TooMany
