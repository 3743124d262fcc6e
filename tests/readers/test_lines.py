import pytest

from dcabench.core.errors import InputError
from dcabench.linking.data.formats.files import numbered_lines


def test_only_line_feeds_end_lines(tmp_path):
    path = tmp_path / "text"
    path.write_bytes("\ufeffa\t\r\n\nb\u2028c\x85d".encode())
    assert list(numbered_lines(path)) == [(1, "a\t"), (2, ""), (3, "b\u2028c\x85d")]


def test_bad_utf8_is_reported_at_its_line(tmp_path):
    path = tmp_path / "text"
    path.write_bytes("a\nb\ncafé\n".encode("latin-1"))
    with pytest.raises(InputError, match="text:3: not UTF-8"):
        list(numbered_lines(path))


@pytest.mark.parametrize(
    ("content", "problem"), [(b"a\rb\r", "lone CR"), ("a\n".encode("utf-16-le"), "NUL byte")]
)
def test_text_that_would_be_misread_is_refused(tmp_path, content, problem):
    (tmp_path / "text").write_bytes(content)
    with pytest.raises(InputError, match=f"text:1: .*{problem}"):
        list(numbered_lines(tmp_path / "text"))


def test_the_limit_counts_the_line_ending(tmp_path):
    path = tmp_path / "text"
    path.write_bytes(b"abc\nabcd\n")
    with pytest.raises(InputError, match=r"text:2: .* limit of 4 bytes"):
        list(numbered_lines(path, max_line_bytes=4))


def test_a_missing_file_is_an_input_error(tmp_path):
    with pytest.raises(InputError, match="absent: No such file"):
        list(numbered_lines(tmp_path / "absent"))
