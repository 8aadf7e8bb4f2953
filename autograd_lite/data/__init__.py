"""The user's data: reading it by rows wherever it is kept, and checking it.

rows.py       `Rows`, one set of methods for data in memory, memory-mapped or on Dask. Start here.
examples.py   X and y as shuffled batches; stream.py has batches that arrive one at a time
numbers.py    any table as finite numbers; labels.py checks what pandas' labels say of it
weights.py    a weight for each row
splitting.py  setting rows aside
ragged.py     examples of unequal size
arrays.py, aliases.py   small tools and types
"""
