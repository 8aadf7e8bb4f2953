"""Ties between packages that neither the linter nor the import contracts can see."""

import re
from pathlib import Path

import autograd_lite as ag
from autograd_lite.core.methods import ArrayMethods

ROOT = Path(ag.__file__).parent


def files_with(pattern):
    files = (path for path in ROOT.rglob("*.py") if re.search(pattern, path.read_text("utf-8")))
    return {path.relative_to(ROOT).as_posix() for path in files}


def test_outside_the_core_only_the_shadow_names_the_private_members_of_tensor():
    """Strings count too, since some become code."""
    private = {x for x in set(dir(ag.Tensor)) - set(dir(ArrayMethods)) if re.match("_[a-z]", x)}
    private -= {"_in_place", "_functions"}  # the hooks of ArrayMethods, which stand-ins have too
    found = files_with(rf'(?<!self)[."]({"|".join(private)})\b')
    outside = {name for name in found if not name.startswith("core/")}
    assert outside == {"compiler/capture/shadow.py", "compiler/capture/shadow_effects.py"}


def test_only_drafts_know_of_blanks():
    assert files_with(r"\bBlank\b") == {"core/mutation/drafts.py"}


def test_no_package_is_named_by_a_string_and_no_call_is_keyed_by_one():
    assert files_with(r'"autograd_lite\.\w+[".]|FUNCTIONS\["') == set()
