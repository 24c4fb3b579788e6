from collections.abc import Hashable

from typing_extensions import disjoint_base

@disjoint_base
class Transfer: ...

@disjoint_base
class Link:
    @property
    def identity(self) -> Hashable: ...
    @property
    def sent(self) -> int: ...
    @property
    def received(self) -> int: ...

@disjoint_base
class Inbox: ...

@disjoint_base
class Transport:
    @property
    def crowded(self) -> bool: ...
