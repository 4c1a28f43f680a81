import subprocess
import sys


def test_a_submit_to_sqlite_loads_nothing_that_is_slow_and_needless(project):
    project.configure('[targets.crm]\nurl = "http://127.0.0.1/"')
    program = "import sys, paceline; paceline.Client().submit('crm', 1); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=project.folder, text=True)
    slow = {"sqlalchemy.dialects.postgresql", "alembic", "opentelemetry", "requests", "grpc"}
    assert slow & set(loaded.split()) == set()
