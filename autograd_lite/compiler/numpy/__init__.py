"""A program as NumPy code.

writer.py   the lines for each call, with buffers reused
body.py     those lines, ready to run
listing.py  those lines as a module for people to read
"""
