"""The main job, `python -m mpjpy.app`: smooths an array that is spread over the ranks.

Private: only the command and its flags are kept.
"""
