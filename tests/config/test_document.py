import pytest

from paceline.base.errors import ConfigError
from paceline.config.file import read_document


@pytest.mark.parametrize(
    ("line", "ending"),
    [
        ('timezone =\xa0"UTC"', "column 11), where it has a NO-BREAK SPACE"),
        ("timezone = \u201cUTC\u201d", "column 12), where it has a LEFT DOUBLE QUOTATION MARK"),
        ("timezone = UTC", "line 2, column 12)"),
        ("timezone =", "line 2, column 11)"),
    ],
)
def test_a_character_from_a_word_processor_is_named(tmp_path, line, ending):
    (path := tmp_path / "paceline.toml").write_bytes(f"# Café\r\n{line}\r\n".encode())
    with pytest.raises(ConfigError) as raised:
        read_document(path)
    assert str(raised.value).endswith(ending)
