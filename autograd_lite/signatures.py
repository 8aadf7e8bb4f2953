"""Reading a user's function or class, whose annotations may name what is not defined yet.

From Python 3.14 those need no quotes, and `inspect` raises a NameError unless it is told not to.
"""

import inspect
import sys
from functools import partial

signature_of, annotations_of = inspect.signature, inspect.get_annotations
if sys.version_info >= (3, 14):
    from annotationlib import Format

    signature_of = partial(signature_of, annotation_format=Format.FORWARDREF)
    annotations_of = partial(annotations_of, format=Format.FORWARDREF)
