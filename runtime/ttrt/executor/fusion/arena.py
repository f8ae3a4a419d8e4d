"""Give each passing result a place in one allocation, which a later one takes when it is dead."""

from bisect import insort
from collections.abc import Sequence

from ttrt.executor.fusion.work import Computation, Storage, View, is_placeable
from ttrt.ir.types import round_up

_ALIGNMENT = 64  # As torch's own, since a library may choose its route by it.


def last_uses(works: Sequence[Computation], outputs: Sequence[View]) -> list[list[Storage]]:
    """For each work, the storage that nothing needs after it."""
    last = {v.storage: at for at, work in enumerate(works) for v in (work.result, *work.operands)}
    for view in outputs:
        last.pop(view.storage, None)
    dead: list[list[Storage]] = [[] for _ in works]
    for storage, at in last.items():
        dead[at].append(storage)
    return dead


def plan_places(works: Sequence[Computation], outputs: Sequence[View]) -> dict[Storage, int]:
    """The lowest offset, in bytes, that is free for each. Outputs must be the caller's to keep."""
    places: dict[Storage, int] = {}
    live: list[Storage] = []
    leaving = {view.storage for view in outputs}
    for work, dead in zip(works, last_uses(works, outputs), strict=True):
        storage = work.result.storage
        if is_placeable(work) and storage not in leaving and storage not in places:
            start = 0
            for other in live:
                if start + storage.nbytes <= places[other]:
                    break
                start = round_up(places[other] + other.nbytes, _ALIGNMENT)
            places[storage] = start
            insort(live, storage, key=places.__getitem__)
        for storage in filter(places.__contains__, dead):
            live.remove(storage)
    return places
