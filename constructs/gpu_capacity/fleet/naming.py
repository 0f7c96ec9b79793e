"""The names that a reservation or a fleet goes by in events, tags and `check --app`."""

import hashlib
import re

from constructs import Construct

from gpu_capacity.core.declare import checked_name
from gpu_capacity.core.place import place_of


def names(scope: Construct, name: str | None, key: str | None) -> tuple[str, str]:
    """The deployment's name and the construct's own: as given, or from the stack's id and the path in it."""
    name, key = name or _slug(place_of(scope).stack.node.path), key or _slug(path_in_stack(scope))
    return checked_name(scope, name), checked_name(scope, key)


def path_in_stack(scope: Construct) -> str:
    return scope.node.path.removeprefix(f"{place_of(scope).stack.node.path}/")


def _slug(path: str) -> str:
    slug = re.sub(r"[^a-z0-9]+", "-", path.lower()).strip("-")
    if 0 < len(slug) <= 40:
        return slug
    return f"{slug[-31:]}-{hashlib.sha256(path.encode()).hexdigest()[:8]}".strip("-")
