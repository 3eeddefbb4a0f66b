"""The collection's compiled code is kept between runs."""

import shutil

from testbed.paths import ROOT


def test_compiled_code_is_reused_until_its_source_changes(playbook, tmp_path):
    collection = tmp_path / "ansible_collections/reconcile/kube"
    for part in ("meta", "plugins"):
        shutil.copytree(ROOT / part, collection / part, ignore=shutil.ignore_patterns("__pycache__"))

    def run():
        done = playbook(
            [{"reconcile.kube.resource_sync": {}}], env={"ANSIBLE_COLLECTIONS_PATH": tmp_path}, connect=False
        )
        return done.output, {path: path.stat().st_mtime_ns for path in collection.rglob("*.pyc")}

    output, first = run()
    assert "is required, unless" in output
    source = collection / "plugins/module_utils/_sync/spec.py"
    source.write_text(source.read_text().replace("is required, unless", "is badly needed, unless"))
    output, second = run()
    assert "is badly needed, unless" in output
    assert [path.name.partition(".")[0] for path in second if second[path] != first[path]] == ["spec"]
