import pytest

from harness.utils.cache import get_cache_directory, get_or_build_cache_entry


def test_failed_build_leaves_no_partial_entry():
    def build_and_fail(directory):
        (directory / "partial").touch()
        raise OSError("No space left on device")

    def build(directory):
        (directory / "complete").touch()

    with pytest.raises(OSError):
        get_or_build_cache_entry("test/interrupted", build_and_fail)
    entry = get_or_build_cache_entry("test/interrupted", build)
    assert [path.name for path in entry.iterdir()] == ["complete"]


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path))


def build_nested_entry(directory):
    (directory / "nested").mkdir()
    (directory / "first").write_text("content")
    (directory / "nested/second").write_text("content")


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry: (entry / "nested/second").unlink(),
        lambda entry: (entry / "first").write_text("con"),
        lambda entry: [path.unlink() for path in entry.parent.rglob("*") if path.is_file()],
    ],
    ids=["deleted file", "truncated file", "only directories are left"],
)
def test_damaged_entry_is_rebuilt_once(damage, empty_cache):
    damage(get_or_build_cache_entry("test/entry", build_nested_entry))
    entry = get_or_build_cache_entry("test/entry", build_nested_entry)
    assert (entry / "first").read_text() == (entry / "nested/second").read_text() == "content"
    assert get_or_build_cache_entry("test/entry", pytest.fail) == entry


def test_entry_without_a_manifest_is_reused_until_it_loses_a_file(empty_cache):
    entry = get_cache_directory() / "vectors/released"
    entry.mkdir(parents=True)
    for name in "keys.npy", "rows.npy", "table.npy":
        (entry / name).touch()
    assert get_or_build_cache_entry("vectors/released", pytest.fail) == entry
    (entry / "rows.npy").unlink()
    get_or_build_cache_entry("vectors/released", build_nested_entry)
    assert (entry / "first").exists()


def test_build_removes_the_directory_of_a_killed_build(empty_cache):
    abandoned_directory = get_cache_directory() / "test/.entry.part-0123abcd"
    abandoned_directory.mkdir(parents=True)
    get_or_build_cache_entry("test/entry", build_nested_entry)
    assert not abandoned_directory.exists()
