import re
from pathlib import Path

from autograd_lite import Tensor, compiler
from autograd_lite.core.methods import ArrayMethods


def test_only_the_shadow_names_the_private_members_of_tensor():
    """A linter would not see those in the strings that become code."""
    private = [x for x in set(dir(Tensor)) - set(dir(ArrayMethods)) if re.match("_[a-z]", x)]
    private.remove("_in_place")  # a hook of ArrayMethods, which stand-ins have too
    use = re.compile(r'[."](' + "|".join(private) + r")\b")
    files = Path(compiler.__file__).parent.rglob("*.py")
    found = {path.name for path in files if use.search(path.read_text("utf-8"))}
    assert found == {"shadow.py", "shadow_effects.py"}
