"""Every table says how erasing a key covers it."""

from importlib import import_module

from paceline.store.erasure.tables import TABLES, ByCode, ByColumn, Keyless
from paceline.store.schema import metadata

HOW = (
    "add a line to TABLES in paceline/store/erasure/tables.py: ByJob, ByLane, ByKey or ByRun with "
    'the column that holds one, such as "calls": ByJob("job"); or Keyless("what it holds")'
)


def test_every_table_is_covered():
    missing = sorted(metadata.tables.keys() - TABLES.keys())
    assert not missing, f"`erase` does not cover {', '.join(missing)}; {HOW}"
    assert not TABLES.keys() - metadata.tables.keys()


def test_each_rule_fits_its_table():
    for name, rule in TABLES.items():
        columns = set(metadata.tables[name].c.keys())
        match rule:
            case ByColumn(column):
                assert column in columns, name
            case ByCode(module):
                import_module(f"paceline.store.erasure.{module}")
            case Keyless():
                assert not columns & {"job", "lane", "key", "payload", "body"}, f"{name}: {HOW}"
