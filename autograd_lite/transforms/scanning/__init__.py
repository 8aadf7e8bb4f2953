"""A scan while it is being compiled. Its step runs once, on stand-ins for any turn's values.

turns.py   what the compiler provides, and how a turn's values are handed to it
rolled.py  the loop as one operation, with its derivatives
"""
