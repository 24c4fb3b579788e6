from typing import Any, final

from mpjpy.kernels import Cursor

@final
class Incoming(Cursor):
    def result(self, route: tuple[int, int, int] | None = None) -> Any: ...

def read_payload(sections: Any, big: bool, out: Any = None, exact: bool = False) -> Any: ...
