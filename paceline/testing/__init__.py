"""For an application's tests. pytest imports this at every start, so it loads nothing yet."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from paceline.testing.apis import Request, Response
    from paceline.testing.sandbox import Sandbox

__all__ = ["Request", "Response", "Sandbox"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from paceline.testing import sandbox

    return getattr(sandbox, name)
