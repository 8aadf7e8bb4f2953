"""All that can change once it has been computed, in an engine whose arrays never do.

A write gives a tensor a new array and a new node, and leaves the old ones to the graph. NumPy's
writes also show through every array that shares the memory. So a tensor that seems to share memory
has a `_link`, whose `settle(tensor)` brings it up to date before each use:

views.py     View: a slice, transpose or reshape of another tensor
loans.py     Loan: the writable array that `.data` gave out (watched.py notices the writes)
drafts.py    Draft: a buffer that is being filled piece by piece

snapshots.py copies of the plain arrays that an operation is given
indexing.py  the operations that read and replace elements
writes.py    `x[index] = value`, `x += y` and `out=`
ledger.py    which gradient counts, after updates have been made with some
borrowing.py lends a tensor other values for a while
release.py   letting go of a graph whose backward() has run
"""
