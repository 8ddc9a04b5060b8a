import errno
import itertools
import json
import shutil
from pathlib import Path

import pytest

from boldfold.errors import InputError, ResourceError
from boldfold.runtime import Cache, claim_folder, output_folder

OLD = {"metrics.tsv": "old", "stale/deep/a.tsv": "old", "swap": "old", "turn/a": "old"}
NEW = {"metrics.tsv": "new", "model/model.json": "new", "swap/a": "new", "turn": "new"}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def publish(out, files, key="key"):
    with output_folder(out) as folder, folder.publish(key) as staging:
        write(staging, files)


def visible(out):
    files = {path.relative_to(out).as_posix(): path for path in out.rglob("*") if path.is_file()}
    return {name: path.read_text() for name, path in files.items() if name[0] != "."}


@pytest.fixture
def out(tmp_path):
    publish(tmp_path / "out", OLD, "old")
    return tmp_path / "out"


def test_new_results_replace_ours_and_spare_the_users(out):
    theirs = {"notes.txt": "mine", "model/notes.txt": "mine", "derivatives/a": "kept"}
    write(out, theirs)
    publish(out, NEW)
    assert visible(out) == NEW | theirs
    assert not (out / "stale").exists()


def test_a_foreign_folder_is_not_touched(tmp_path):
    write(tmp_path, {"cache/thesis.tex": "mine"})
    with pytest.raises(InputError, match="not a boldfold output folder"):
        publish(tmp_path, NEW)
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]


def test_a_folder_that_holds_only_our_cache_is_accepted(tmp_path):
    Cache(tmp_path / "cache")
    publish(tmp_path, NEW)
    assert visible(tmp_path).items() >= NEW.items()


@pytest.mark.parametrize("name", ["metrics.tsv", "metrics.tsv/below"])
def test_a_file_cannot_be_the_output_folder(out, name):
    with pytest.raises(InputError, match="Choose another folder"):
        publish(out / name, NEW)


def test_a_folder_that_an_array_claimed_and_filled_is_accepted(tmp_path):
    for name in ("derivatives/a", "derivatives/b"):
        claim_folder(tmp_path)
        write(tmp_path, {name: "done"})
    publish(tmp_path, NEW)
    assert visible(tmp_path) == NEW | {"derivatives/a": "done", "derivatives/b": "done"}


def test_a_claim_disturbs_neither_a_live_run_nor_its_results(out):
    with output_folder(out):
        claim_folder(out)
    with output_folder(out) as folder:
        assert folder.is_current("old")


def test_one_kind_of_output_never_replaces_another(out):
    with pytest.raises(InputError, match="study output"), output_folder(out, kind="prediction"):
        pass


def test_a_folder_in_which_nothing_was_made_can_change_kind(tmp_path):
    with output_folder(tmp_path, kind="prediction"):
        pass
    publish(tmp_path, NEW)
    assert visible(tmp_path) == NEW


def test_a_second_run_is_refused_while_the_first_lives(out):
    with output_folder(out) as first, first.publish() as staging:
        write(staging, NEW)
        with pytest.raises(InputError, match=r"Another boldfold run.*\.boldfold\.lock"):
            publish(out, OLD)
    assert visible(out) == NEW


def test_a_file_system_that_refuses_locks_is_named(out, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    with pytest.raises(InputError, match=r"Cannot lock.*No locks available"):
        publish(out, NEW)


@pytest.mark.parametrize("name", ["model/model.json", "model", "turn/mine"])
def test_a_users_file_in_the_way_stops_the_whole_replacement(out, name):
    write(out, {name: "mine"})
    with pytest.raises(InputError, match="in the way"):
        publish(out, NEW)
    assert visible(out) == OLD | {name: "mine"}


def test_nothing_behind_a_link_is_deleted(out, tmp_path):
    (out / "stale").symlink_to((out / "stale").rename(tmp_path / "archive"))
    publish(out, NEW)
    assert visible(tmp_path / "archive") == {"deep/a.tsv": "old"}


@pytest.mark.parametrize("name", ["../mine", "turn/../../mine", "{}/mine"])
def test_a_marker_that_points_outside_is_refused(out, name):
    marker = {"kind": "study", "files": {name.format(out.parent): ""}}
    write(out, {"../mine": "mine", ".boldfold.json": json.dumps(marker)})
    with pytest.raises(InputError, match="damaged"):
        publish(out, NEW)
    assert (out.parent / "mine").exists()


def test_a_full_disk_leaves_the_earlier_results_whole(out):
    with (
        pytest.raises(ResourceError, match="Free some space"),
        output_folder(out) as folder,
        folder.publish("new") as staging,
    ):
        write(staging, NEW)
        raise OSError(errno.ENOSPC, "No space left on device")
    assert visible(out) == OLD
    assert not staging.exists()


def test_a_kill_at_any_step_leaves_old_or_new_results_after_reopening(out, tmp_path, monkeypatch):
    numbers, copies = itertools.count(), []

    def copying_first(operation):
        def step(*arguments, **options):
            copies.append(shutil.copytree(out, tmp_path / f"killed-{next(numbers)}"))
            return operation(*arguments, **options)

        return step

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink", "rmdir", "mkdir"):
            patch.setattr(Path, name, copying_first(getattr(Path, name)))
        publish(out, NEW, "new")
    assert any(visible(copy) not in (OLD, NEW) for copy in copies)
    for copy in copies:
        with output_folder(copy) as folder:
            key, files = ("old", OLD) if folder.is_current("old") else ("new", NEW)
            assert folder.is_current(key) and visible(copy) == files
        assert {path.name for path in copy.glob(".*")} <= {".boldfold.json", ".boldfold.lock"}


def test_ctrl_c_in_the_middle_of_the_move_finishes_it(out, monkeypatch):
    def interrupt_once(path):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rmdir", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        publish(out, NEW)
    assert visible(out) == NEW


def test_results_are_current_only_for_their_key(out):
    with output_folder(out) as folder:
        assert folder.is_current("old") and not folder.is_current("new")


@pytest.mark.parametrize("change", [Path.unlink, lambda path: path.write_text("odd")])
def test_results_with_a_changed_file_are_not_current(out, change):
    change(out / "stale/deep/a.tsv")
    with output_folder(out) as folder:
        assert not folder.is_current("old")
