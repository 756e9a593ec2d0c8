"""Where a result's ids and boxes came from. No figure depends on it, but finding their pictures does."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Sequence

from ..records import Records
from .scorecard import Scorecard


class Origin(NamedTuple):
    ids_are_positions: bool = False  # they count arrivals or arrays, and name no file
    from_files: bool = False  # the ground truth was read from files, not given as arrays


@dataclass(frozen=True, eq=False)
class _RecordsWithOrigin(Records):
    origin: Origin = Origin()  # noqa: RUF009 (it is immutable)

    def __reduce__(self) -> tuple[type, tuple]:
        return _RecordsWithOrigin, tuple(vars(self).values())


def origin_of(records: Records) -> Origin:
    origin = records.origin if isinstance(records, _RecordsWithOrigin) else Origin()
    return origin if records.has_ids else origin._replace(ids_are_positions=True)


def with_origin(card: Scorecard, origin: Origin) -> Scorecard:
    if origin == origin_of(card.records):
        return card
    values = {field.name: getattr(card.records, field.name) for field in fields(Records)}
    return replace(card, records=_RecordsWithOrigin(**values, origin=origin))


def common_origin(cards: Sequence[Scorecard]) -> Origin:
    """That of merged results. A part without images has no say."""
    origins = [origin_of(card.records) for card in cards if card.records.num_images] or [Origin()]
    return Origin(
        ids_are_positions=any(origin.ids_are_positions for origin in origins),
        from_files=all(origin.from_files for origin in origins),
    )
