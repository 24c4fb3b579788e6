from typing import final

from mpjpy.comm._transport import Link

@final
class Traffic:
    in_motion: int
    events: int
    silent: bool
    def is_receiving(self, link: Link) -> bool: ...
