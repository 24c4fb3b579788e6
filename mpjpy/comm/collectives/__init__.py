"""The collectives. Each opens with `Call.agree`, and moves large data through a `Mover`.

Private: they are methods of `mpjpy.Comm`.
"""
