from harness.utils.atomic_write import atomic_write


def test_concurrent_writers_of_one_target_both_succeed(tmp_path):
    target = tmp_path / "results.csv"
    with atomic_write(target) as first_path:
        first_path.write_text("first")
        with atomic_write(target) as second_path:
            second_path.write_text("second")
        assert target.read_text() == "second"
    assert target.read_text() == "first"
    assert list(tmp_path.iterdir()) == [target]
