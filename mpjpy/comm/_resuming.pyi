from typing import final

from mpjpy.comm._request import Group

@final
class Takeover(Group): ...
