"""Payloads and distributed arrays in files, written by one rank or by all ranks together.

Start with file_format.py, which says what a format provides. formats.py lists the formats.
serial.py, collective_dump.py and collective_load.py are the calls that use them.

Private: import the public names from `mpjpy`.
"""

from mpjpy.files.serial import dump, load

__all__ = ["dump", "load"]
