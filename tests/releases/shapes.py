"""What today's code stores, as lines that can be compared with those of a release."""

import json
from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Literal, Union, get_args, get_origin, get_type_hints

from alembic.script import ScriptDirectory
from pydantic import BaseModel

from measurefit.encoding.calendar import PARTS
from measurefit.encoding.words import TOKEN
from measurefit.learn.mkl.formulas import FORMULAS
from measurefit.model import file as model_file
from measurefit.model.algorithms import ALGORITHMS
from measurefit.model.monitoring import profiles
from measurefit.model.scorers.protocol import Scorer
from measurefit.model.trained import Model
from measurefit.service.database.migration import MIGRATIONS
from measurefit.service.database.schema import metadata
from measurefit.service.resources.aliases import Alias
from measurefit.service.resources.datasets import Dataset
from measurefit.service.resources.jobs import REQUESTS, BatchResult, JobError
from measurefit.service.resources.models import ModelRecord
from measurefit.tables.cells.words import TRUTH, USUAL_MISSING
from measurefit.tables.dataset import stored
from measurefit.tables.dataset.number_styles import Style
from measurefit.tables.dataset.profiles import PROFILES

CHOICE, RECORD = " may be ", "record of "
RECORDS = {"dataset": Dataset, "model": ModelRecord, "alias": Alias, "result": BatchResult, "error": JobError}
BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "pattern", "maxItems")


def may_be_added(line):
    """A new measure or kernel, or a new field of a record in the database, leaves all that is stored as it was."""
    return CHOICE in line or line.startswith(RECORD)


def versions():
    return {
        "dataset": stored.FORMAT_VERSION,
        "model": model_file.VERSION,
        "database": ScriptDirectory(str(MIGRATIONS)).get_current_head(),
    }


def shapes():
    # Stored words are read by these rules, so a change to one changes what was stored.
    words = [f"gaps are {sorted(USUAL_MISSING)}", f"truths are {TRUTH}"]
    dataset = [*words, *(f"{kind} is {profile.stored_type}" for kind, profile in PROFILES.items())]
    dataset += [f"verbatim cells are {stored.VERBATIM_TYPE}", *(f"a style has {field}" for field in Style._fields)]
    model = [
        *words,
        f"words are {TOKEN.pattern!a}",
        f"profiles have {profiles.BINS} bins, and quantiles at {profiles.SHARES.round(6).tolist()}",
        *(f"a date's part{CHOICE}{part}" for part in PARTS),
        *(f"a kernel{CHOICE}{name}" for name in FORMULAS),
        *of_type("model", Model),
    ]
    database = [
        f"{column}: {column.type}{' or null' * column.nullable}"
        for table in metadata.sorted_tables
        for column in table.columns
    ]
    for name, record in (RECORDS | REQUESTS).items():
        # These are read back whatever today's bounds are.
        database += (line.partition(", ")[0] for line in of_type(RECORD + name, record))
    return {"dataset": sorted(dataset), "model": sorted(set(model)), "database": sorted(set(database))}


def of_type(path, kind):
    """Classes go unnamed, since only their fields are stored."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Scorer:
        for name, algorithm in ALGORITHMS.items():
            yield from of_type(f"{path}({name})", algorithm.scorer)
    elif is_dataclass(kind):
        for field in fields(kind):
            yield from of_type(f"{path}.{field.name}", get_type_hints(kind)[field.name])
    elif origin is None and issubclass(kind, BaseModel):
        schema = kind.model_json_schema()
        yield from of_schema(path, schema, schema.get("$defs"))
    elif origin in (Union, UnionType, list, tuple):
        for each in arguments:
            yield from of_type(path + "[]" * (origin in (list, tuple)), each) if each is not ... else ()
    elif origin is Literal:
        yield from (f"{path}{CHOICE}{json.dumps(value)}" for value in arguments)
    else:
        yield f"{path}: {(origin or kind).__name__.lower()}"


def of_schema(path, schema, definitions):
    """A model file passes through today's validation, so its bounds are part of the shape."""
    if "$ref" in schema:
        yield from of_schema(path, definitions[schema["$ref"].rpartition("/")[2]], definitions)
    elif "enum" in schema or "const" in schema:
        yield from (f"{path}{CHOICE}{json.dumps(value)}" for value in schema.get("enum") or [schema["const"]])
    elif parts := [
        *((path, each) for each in schema.get("anyOf", [])),
        *((f"{path}.{name}", each) for name, each in schema.get("properties", {}).items()),
        *((f"{path}[]", schema[key]) for key in ("items", "additionalProperties") if isinstance(schema.get(key), dict)),
    ]:
        for place, part in parts:
            yield from of_schema(place, part, definitions)
    else:
        bounds = "".join(f", {key} {schema[key]}" for key in BOUNDS if key in schema)
        yield f"{path}: {schema.get('type', 'any')}{bounds}"
