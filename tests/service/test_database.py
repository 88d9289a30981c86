import subprocess
import sys
import threading

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from measurefit.problems import InputError
from measurefit.service.database.migration import migrate
from measurefit.service.database.schema import metadata
from measurefit.service.service import open_service
from tests.servers import environment, eventually

MIGRATE_ON_CUE = """
from measurefit.service.database.connection import Database
from measurefit.service.database.migration import migrate
from measurefit.service.settings import Settings

database = Database(Settings())
print(flush=True)
input()
migrate(database)
"""


def test_the_migrations_build_the_schema_that_the_code_uses(service):
    with service.database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_several_processes_can_migrate_at_once(settings):
    settings.data_dir.mkdir()
    env = environment(data_dir=settings.data_dir, database_url=settings.database_url or "")
    command, pipes = [sys.executable, "-c", MIGRATE_ON_CUE], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen(command, env=env, bufsize=0, **pipes) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write(b"\n")
    for process in processes:
        process.communicate(timeout=60)
    assert [process.returncode for process in processes] == [0, 0, 0]


def test_a_database_of_a_newer_version_is_refused(service):
    with service.database.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(InputError, match="newer measurefit"):
        migrate(service.database)


@pytest.mark.parametrize("settings", ["postgres"], indirect=True)
def test_on_postgres_a_notification_reaches_another_service(service, settings):
    heard = threading.Event()
    with open_service(settings) as other, other.notifications.listening("topic", heard.set):
        assert eventually(lambda: service.notifications.send("topic") or heard.is_set(), seconds=10)
