"""Running a function once on copies, to find its program, its guards and its effects.

dry_run.py       does that, from start to end
effects.py       finds what the dry run returned and changed (shadow_effects.py, writes.py,
                 aliases.py, memory.py)
copier.py        picks the kind of copy for each thing that the function reaches:
                 shadow.py for a tensor, containers.py, records.py, functions.py, primitives.py,
                 namespaces.py, classes.py, library.py, generators.py, foreign.py for SciPy and
                 pandas, and placeholders.py for whatever is not understood
outside.py       records calls that are made rather than traced (conflicts.py: when that is safe;
                 undo.py: taking back their effects, and random draws)
refusals.py      says why a function runs eagerly, at which line, and what to do
questions.py     answers id, isinstance and their kin for the real objects
mirror.py        what all those copies share
tracer.py        records the NumPy calls that are made on the stand-ins of traced.py
guards.py        notes what must stay the same
loops.py         records the step of a scan once
onlooker.py      tells vmap and scan whether a call inside the dry run had effects
known.py         the library functions that it may call (bytecode.py: the Python that it may not)

A copy has to pass for its original, so it keeps its own members under private names, which the
other files here use. Those of Tensor appear only in shadow.py and shadow_effects.py.
"""
