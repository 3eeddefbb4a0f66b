import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._kube.errors import InvalidInput
from ansible_collections.reconcile.kube.plugins.module_utils._kube.files import Files
from ansible_collections.reconcile.kube.plugins.plugin_utils._files import FileSearch, is_in_collection

from testbed.paths import ROOT

SPEC = {
    "items": {
        "type": "list",
        "options": {"src": {"type": "path"}, "ca_cert": {"type": "path", "aliases": ["ca"]}},
    }
}


def resolved(tmp_path, item, *, local=True):
    for name in ("role/page", "play/templates/page", "play/files/ca", "play/ca"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(f"\ufeff{name}\r\n".encode())
    search = FileSearch([str(tmp_path / "role"), str(tmp_path / "play")], bytes, local=local)
    search.resolve(SPEC, {"items": ["not a mapping", item]}, {"items.src": "templates"})
    return item, search.texts


def test_the_nearest_folder_wins_and_only_content_is_carried(tmp_path):
    item, texts = resolved(tmp_path, {"src": "page", "ca": "ca"})
    assert item == {"src": f"{tmp_path}/role/page", "ca": f"{tmp_path}/play/files/ca"}
    assert texts == {item["src"]: "role/page\r\n"}


def test_the_credential_files_of_a_remote_host_are_its_own(tmp_path):
    assert resolved(tmp_path, {"ca": "ca"}, local=False) == ({"ca": "ca"}, {})


def test_a_missing_file_says_where_it_was_looked_for(tmp_path):
    item, texts = resolved(tmp_path, {"src": "other"})
    with pytest.raises(InvalidInput) as caught:
        Files(texts).read("items[1].src", item["src"])
    assert caught.value.message.startswith(
        f"items[1].src: no such file; looked for {tmp_path}/role/templates/other, "
    )


def test_which_folders_are_ours():
    folders = ("roles/resource_sync", "playbooks", "playbooks-of-theirs", "examples")
    assert [is_in_collection(str(ROOT / folder)) for folder in folders] == [True, True, False, False]


def test_a_folder_is_carried_as_its_manifests_and_is_no_file(tmp_path):
    for name in ("b.YML", "a.json", ".#a.json", "notes.md", "old.yaml/c.yaml"):
        (tmp_path / "role/set" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "role/set" / name).write_text(name)
    item, texts = resolved(tmp_path, {"src": "set"})
    for files in (Files(texts), Files()):
        assert list(files.read_manifests("src", item["src"]).values()) == ["a.json", "b.YML"]
    with pytest.raises(InvalidInput, match="is a folder"):
        Files(texts).read("src", item["src"])
