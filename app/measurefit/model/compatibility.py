"""Whether a program that calls one model can call another in its place."""

from collections.abc import Iterator

from measurefit.model.decision import decision_rule
from measurefit.model.summary import ModelSummary
from measurefit.model.trained import Model
from measurefit.tables.names import find_names

MOST_NAMED = 10


def breaking_changes(old: Model, new: Model) -> list[str]:
    """Each is a clause about the new model. It may need fewer columns, or add an id, and break nobody."""
    return [*_in_answers(old.summary, new.summary), *_in_requests(old, new)]


def _in_answers(old: ModelSummary, new: ModelSummary) -> Iterator[str]:
    if not _is_same_name(old.target, new.target):
        yield f"its target is {new.target!r}, not {old.target!r}"
    old_labels, new_labels = (decision_rule(summary).labels_as_json() for summary in (old, new))
    if old_labels != new_labels:
        yield f"its labels are {new_labels}, not {old_labels}"
    if old.id_column is not None and not _is_same_name(old.id_column, new.id_column):
        own = "it has no id column" if new.id_column is None else f"its id column is {new.id_column!r}"
        yield f"{own}, where the old one has {old.id_column!r}"


def _in_requests(old: Model, new: Model) -> Iterator[str]:
    places = find_names([column.name for column in new.columns], [column.name for column in old.columns])
    pairs = list(zip(new.columns, places, strict=True))
    if added := [repr(column.name) for column, place in pairs if place is None]:
        more = f" and {len(added) - MOST_NAMED:,} more" if len(added) > MOST_NAMED else ""
        yield f"it needs columns that the old one does not: {', '.join(added[:MOST_NAMED])}{more}"
    changes = []
    for column, before in ((column, old.columns[place]) for column, place in pairs if place is not None):
        unit, old_unit = (each.form.unit or each.form.stated_unit for each in (column, before))
        if column.type != before.type:
            changes.append(f"it reads {column.name!r} as {column.type}, not as {before.type}")
        elif old_unit and unit != old_unit:
            changes.append(f"it reads {column.name!r} in {unit or 'no unit'}, not in {old_unit}")
        elif before.form.date_order and column.form.date_order not in (None, before.form.date_order):
            changes.append(f"it reads {column.name!r} as {column.form.date_order}, not as {before.form.date_order}")
    yield from changes[:MOST_NAMED]
    if old.takes_as_of and not new.takes_as_of:
        yield "it refuses the as_of that callers of the old one may pass"


def _is_same_name(old: str, new: str | None) -> bool:
    return new is not None and find_names([new], [old]) == [0]
