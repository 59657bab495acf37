from collections.abc import Callable
from typing import TypeVar

from will.errors import WillError
from will.parallel.world import World

T = TypeVar("T")


def on_leader(world: World, action: Callable[[], T]) -> T:
    """Only the leading process acts; every process gets its result, or its error."""
    result, failure = None, None
    try:
        result = action() if world.leads else None
    except WillError as error:
        failure = error
    result, failure = world.from_leader((result, failure))
    if failure is not None:
        raise failure
    return result  # type: ignore[return-value]
