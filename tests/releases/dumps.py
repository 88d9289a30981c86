"""A data folder as plain files, which load into either database with none of the product's code."""

import gzip
import json
import shutil

from sqlalchemy import (
    Column,
    MetaData,
    PrimaryKeyConstraint,
    String,
    Table,
    create_engine,
    create_mock_engine,
    make_url,
    select,
)


def write_json(path, value):
    path.write_bytes(gzip.compress(json.dumps(value, indent=1).encode(), mtime=0))


def read_json(path):
    return json.loads(gzip.decompress(path.read_bytes()))


def dump(data_dir, schema, folder):
    """`schema` is the metadata of the release that wrote `data_dir`. A model's bytes become a file of their own."""
    shutil.copytree(data_dir / "storage", folder / "storage")
    tables = MetaData(naming_convention=schema.naming_convention)
    for table in schema.tables.values():
        table.to_metadata(tables)
    key = PrimaryKeyConstraint("version_num", name="alembic_version_pkc")
    Table("alembic_version", tables, Column("version_num", String(32)), key)
    for dialect in ("sqlite", "postgresql"):
        (folder / f"{dialect}.sql").write_text(definitions(tables, dialect))
    engine = create_engine(f"sqlite:///{data_dir / 'measurefit.db'}")
    with engine.connect() as connection:
        rows = {
            table.name: [row._asdict() for row in connection.execute(select(table).order_by(*table.primary_key))]
            for table in tables.sorted_tables
        }
    engine.dispose()
    (folder / "models").mkdir()
    for row in rows["models"]:
        (folder / "models" / f"{row['id']}.zip").write_bytes(row.pop("file"))
    write_json(folder / "rows.json.gz", rows)


def definitions(tables, dialect):
    statements = []
    engine = create_mock_engine(f"{dialect}://", lambda sql, _: statements.append(sql.compile(dialect=engine.dialect)))
    tables.create_all(engine, checkfirst=False)
    return "".join(f"{statement}".strip().replace(" \n", "\n") + ";\n" for statement in statements)


def restore(folder, data_dir, postgres_url=None):
    shutil.copytree(folder / "storage", data_dir / "storage")
    sqlite_url = f"sqlite:///{data_dir / 'measurefit.db'}"
    engine = create_engine(make_url(postgres_url).set(drivername="postgresql+psycopg") if postgres_url else sqlite_url)
    rows, tables = read_json(folder / "rows.json.gz"), MetaData()
    for row in rows["models"]:
        row["file"] = (folder / "models" / f"{row['id']}.zip").read_bytes()
    with engine.begin() as connection:
        for statement in (folder / f"{engine.name}.sql").read_text().split(";\n")[:-1]:
            connection.exec_driver_sql(statement)
        tables.reflect(connection)
        for table in tables.sorted_tables:
            for row in rows[table.name]:
                row.pop("position", None)  # Left to the database, so that its counter moves on.
                connection.execute(table.insert(), row)
    engine.dispose()
