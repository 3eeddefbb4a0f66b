"""Command lines and files with which Ansible would drop a part of the work and report success."""

import pytest


@pytest.mark.parametrize(
    ("name", "args", "complaint"),
    [
        ("audit", ["--limit", "east"], "--limit leaves out localhost"),
        ("site", ["--inventory", "east,west,", "--limit", "east"], "--limit leaves out localhost"),
        ("audit", ["-i", "east,", "-e", "reconcile_kube_hosts=eats"], "no host matches eats"),
        ("audit", ["-e", "reconcile_kube_hosts=all"], "no host matches all"),
        ("site", ["-i", "east,", "-e", "reconcile_kube_hosts="], "must be an inventory pattern"),
        (
            "site",
            ["-i", "east,west,", "-e", "reconcile_kube_hosts=east", "-l", "west"],
            "leaves out every host",
        ),
        ("site", ["-i", "east,", "-e", "reconcile_kube_hosts=all", "-t", "sync"], "The tags select no task"),
        ("site", ["-e", "reconcile_kube_serial=-1"], "must be a count, a percentage or a list"),
        ("audit", ["--tags", "sync"], "The tags select no task"),
        ("site", ["--skip-tags", "all"], "The tags select no task"),
        ("audit", ["--start-at-task", "Audit"], "--start-at-task would leave out"),
        ("awx_inputs", ["--tags", "sync"], "The tags select no task"),
    ],
)
@pytest.mark.core
def test_a_run_that_would_do_nothing_fails(playbook, name, args, complaint):
    run = playbook(f"reconcile.kube.{name}", args=args, connect=False)
    assert run.rc != 0 and complaint in " ".join(run.output.split()), run


def test_a_limit_with_localhost_runs_and_an_importing_playbook_may_select_its_other_plays(site, playbook):
    site.keep_only("resource_sync")
    limited = site.converge(args=["--inventory", "east,", "--limit", "east,localhost"])
    assert limited.rc == 0 and site.api.find(site.copy(0)), limited
    other = {
        "hosts": "localhost",
        "gather_facts": False,
        "tags": ["web"],
        "tasks": [{"name": "web", "debug": None}],
    }
    run = playbook([{"import_playbook": "reconcile.kube.audit"}, other], args=["--tags", "web"])
    assert (run.rc, [name for name, _ in run.tasks]) == (0, ["web"])


@pytest.mark.parametrize("name", ["site", "audit"])
def test_a_key_given_twice_in_the_file_is_refused(cluster, playbook, tmp_path, name):
    (tmp_path / "cluster.yml").write_text(
        "resource_sync_rules: []\nresource_sync_sync_set: a\nresource_sync_rules: []\n"
    )
    with cluster.requests() as seen:
        run = playbook(f"reconcile.kube.{name}", args=["-e", "@cluster.yml"])
    assert (run.rc, seen.all) == (2, []) and "duplicate key at line 3, first given at line 1" in run.output
