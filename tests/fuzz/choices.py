"""Turns a fuzzer's input into decisions."""


class Choices:
    """Spends a byte of the input on each choice. Past the end, it takes the first option."""

    def __init__(self, data):
        self.data = iter(data)

    def __call__(self, options):
        return options[next(self.data, 0) % len(options)]

    def shuffled(self, items):
        left = list(items)
        return [left.pop(self(range(len(left)))) for _ in items]

    def raw(self, count):
        return bytes(next(self.data, 0) for _ in range(count))

    def rest(self):
        return bytes(self.data)
