from typing_extensions import disjoint_base

from mpjpy.comm._transport import Transfer

@disjoint_base
class Ring(Transfer): ...

@disjoint_base
class RingWriter(Ring): ...

class RingReader(Ring): ...
