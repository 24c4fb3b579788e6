from typing import final

from mpjpy.comm._traffic import Traffic

@final
class Flow:
    held: int
    def __init__(self, traffic: Traffic) -> None: ...
