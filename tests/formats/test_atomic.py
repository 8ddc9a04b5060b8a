import pytest

from boldfold.formats.atomic import atomic_path


def test_the_file_appears_only_when_the_block_ends(tmp_path):
    target = tmp_path / "new" / "map.nii.gz"
    with atomic_path(target) as path:
        path.write_text("whole")
        assert path.name.endswith(".nii.gz") and not target.exists()
    assert list(target.parent.iterdir()) == [target]
    assert target.read_text() == "whole"


def test_an_interrupted_write_leaves_the_old_file_alone(tmp_path):
    target = tmp_path / "table.tsv"
    target.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(target) as path:
        path.write_text("half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [target]
    assert target.read_text() == "old"


def test_the_longest_legal_name_can_be_written(tmp_path):
    target = tmp_path / ("a." + "語" * 84)
    with atomic_path(target) as path:
        path.write_text("whole")
    assert target.read_text() == "whole"
