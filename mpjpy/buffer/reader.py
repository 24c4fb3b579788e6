"""Reads a Buffer's sections. A read that fails moves neither the cursor nor any data."""

from typing import Any

from mpjpy.buffer.element_positions import ElementPositions
from mpjpy.buffer.section_bytes import element_for, packed_elements
from mpjpy.codec import bind_payload, read_payload
from mpjpy.errors import BufferUnderflowError, SectionSizeMismatchError, WrongStateError
from mpjpy.wire import ArrayHeader, Section, Type, read_section


class SectionReader:
    """The read cursor of a committed Buffer. `body` holds valid sections and never changes."""

    def __init__(self, body: memoryview, big: bool) -> None:
        self.body, self.big = body, big
        self.remaining = 0
        self._section: Section | None = None
        self._open = False
        self._items: list[Any] | None = None

    @property
    def section(self) -> Section:
        """The section whose header was read last."""
        if self._section is None:
            raise WrongStateError("no section is being read; call get_section_header() first")
        return self._section

    def following(self) -> Section:
        """Return the next section, without moving."""
        if self.remaining:
            raise SectionSizeMismatchError(
                f"{self.remaining} elements of the {self.section.type.name} section are unread; "
                "read them, or call skip_section()"
            )
        after = 0 if self._section is None else self._section.end
        if after == len(self.body):
            raise BufferUnderflowError("this Buffer has no further section; commit() rewinds it")
        return read_section(self.body, after, self.big)

    def enter(self, section: Section) -> None:
        """Move to the first element of `section`."""
        self._section, self.remaining = section, section.elements
        self._open, self._items = True, None

    def leave(self, section: Section) -> None:
        """Move past the end of `section`."""
        self._section, self.remaining = section, 0
        self._open, self._items = False, None

    def skip(self) -> None:
        """Leave the section that was entered, or else pass the next one."""
        self.leave(self.section if self._open else self.following())

    def take(self, dest: Any, selection: ElementPositions, pickle: bool) -> None:
        """Move the next elements into a selection of an array, or of a list for OBJECT."""
        section = self.section
        first = section.elements - self.remaining
        if section.wire_type is None:
            self._check_remaining(selection.count)
            if self._items is None:
                value = self.payload(section, None, pickle)
                self._items = [value] if section.single else value
            for number, at in enumerate(selection.between(0, selection.count).tolist(), first):
                dest[at] = self._items[number]
        else:
            element = element_for(section.wire_type, dest, section.big, "dest")
            self._check_remaining(selection.count)
            selection.unpack(
                dest, element, packed_elements(self.body, section, first, selection.count)
            )
        self.remaining -= selection.count

    def payload(self, section: Section, out: Any, pickle: bool) -> Any:
        """Return all of `section` as one value, in `out` unless that is None."""
        if section.wire_type is None or section.type is Type.ARRAY:
            return read_payload(
                self.body[section.start : section.end], section.big, out, True, pickle
            )
        data, count = self.body[section.data : section.end], section.elements
        # With the header of an ARRAY section, the codec checks `out` as for any array.
        header = ArrayHeader(section.wire_type, (count,), section.big).to_bytes()
        incoming, _ = bind_payload(header, len(header) + len(data), section.big, out)
        incoming.unpack(data)
        return incoming.result()

    def _check_remaining(self, count: int) -> None:
        if count > self.remaining:
            raise SectionSizeMismatchError(
                f"{count} elements were asked for, but only {self.remaining} remain "
                f"in the {self.section.type.name} section"
            )
