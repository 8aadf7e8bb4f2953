"""A long program as a tape of passages, each of which is compiled once however often it recurs.

The turns of a loop give the same few passages again, because all that differs from turn to turn
stays outside them: where their arrays lie, which part an index picks, and Python's numbers.

cutter.py     where passages end, and the steps that use them
passages.py   what makes two passages the same, and the routine for each
workspace.py  where the values between passages lie
player.py     the steps as tables for driver.ll, with NumPy calls in between
"""

from .player import tape_body

__all__ = ["tape_body"]
