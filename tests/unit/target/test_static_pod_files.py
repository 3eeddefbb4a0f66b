"""The files on a node, through every point at which a run can be killed."""

import itertools
import os

import pytest
from ansible_collections.reconcile.kube.plugins.modules import _static_pod_manifest
from ansible_collections.reconcile.kube.plugins.modules._static_pod_manifest import Manifest, ManifestError


class Killed(BaseException):
    pass


@pytest.fixture
def dest(tmp_path):
    (tmp_path / "manifests").mkdir()
    (tmp_path / "manifests/etcd.yaml").write_bytes(b"old \xff")
    return tmp_path / "manifests/etcd.yaml"


def killed_at(monkeypatch, count, step):
    """Runs `step` until its `count`th sync or rename. Returns whether it got that far."""
    calls = itertools.count()

    def before(function):
        def call(*arguments):
            if next(calls) == count:
                raise Killed
            return function(*arguments)

        return call

    with monkeypatch.context() as patch:
        for name in ("fsync", "replace"):
            patch.setattr(os, name, before(getattr(os, name)))
        try:
            step()
        except Killed:
            return True
    return False


@pytest.mark.parametrize("count", range(6))
def test_an_installation_killed_anywhere_is_finished_and_can_be_undone(dest, monkeypatch, count):
    assert killed_at(monkeypatch, count, lambda: Manifest(dest).install(b"new"))
    assert [name for name in os.listdir(dest.parent) if not name.startswith(".")] == ["etcd.yaml"]
    assert dest.read_bytes() in (b"old \xff", b"new")

    if dest.read_bytes() != b"new":
        Manifest(dest).install(b"new")
    Manifest(dest).restore()

    assert dest.read_bytes() == b"old \xff" and os.listdir(dest.parent) == ["etcd.yaml"]


@pytest.mark.parametrize("count", range(3))
def test_a_restore_killed_anywhere_leaves_the_old_manifest_or_the_way_to_it(dest, monkeypatch, count):
    Manifest(dest).install(b"new")
    assert killed_at(monkeypatch, count, lambda: Manifest(dest).restore())

    if Manifest(dest).describe()["kept"] is not None:
        Manifest(dest).restore()

    assert dest.read_bytes() == b"old \xff"


def test_the_way_back_passes_over_a_manifest_that_was_never_confirmed(dest):
    Manifest(dest).install(b"good")
    Manifest(dest).confirm()
    Manifest(dest).install(b"bad")
    Manifest(dest).install(b"worse")
    Manifest(dest).restore()

    assert dest.read_bytes() == b"good"
    assert os.listdir(dest.parents[1] / "reconcile-kube") == ["etcd.yaml.previous"]


def test_an_edit_by_someone_else_is_never_undone(dest):
    Manifest(dest).install(b"new")
    dest.write_text("mended by hand")

    with pytest.raises(ManifestError):
        Manifest(dest).restore()
    assert dest.read_text() == "mended by hand"


def test_where_there_was_no_manifest_a_restore_leaves_none(dest):
    dest.unlink()
    Manifest(dest).install(b"new")
    Manifest(dest).restore()

    assert os.listdir(dest.parent) == []


def test_the_log_is_that_of_the_latest_container_since_the_installation(dest, tmp_path, monkeypatch):
    monkeypatch.setattr(_static_pod_manifest, "POD_LOGS", tmp_path)
    os.utime(dest, (100, 100))

    def log_after(pod, name, started, written, text):
        log = tmp_path / f"kube-system_{pod}/etcd/{name}"
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_text(f"2026-01-01T00:00:00Z stderr F {text}\n" + "2026-01-01T00:00:00Z stderr F \n" * 30)
        os.utime(log, (written, written))
        os.utime(log.parent, (started, started))
        return _static_pod_manifest.read_log(dest, "kube-system_etcd-a", "")

    assert log_after("etcd-a_old", "7.log", 50, 101, "stopping")["lines"] == []
    assert log_after("etcd-ab_other", "0.log", 200, 200, "another pod")["lines"] == []
    assert log_after("etcd-a_new", "0.log", 102, 102, "port in use") == {
        "lines": ["port in use"],
        "restarts": 0,
    }
    assert log_after("etcd-a_new", "1.log", 103, 103, "no such flag") == {
        "lines": ["no such flag"],
        "restarts": 1,
    }
