import time
from types import SimpleNamespace

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._engine.change import UNCHANGED, Change
from ansible_collections.reconcile.kube.plugins.module_utils._engine.run import Entry
from ansible_collections.reconcile.kube.plugins.module_utils._kube.resources import SECRET, Ref
from ansible_collections.reconcile.kube.plugins.plugin_utils._watch import loop
from ansible_collections.reconcile.kube.plugins.plugin_utils._watch.journal import Journal
from ansible_collections.reconcile.kube.plugins.plugin_utils._watch.passes import Job

from testbed.processes import wait_for


@pytest.mark.parametrize("resync", [1, 20, 600])
def test_passes_that_never_pause_delay_a_resync_only_for_a_while(monkeypatch, resync):
    now, started = 1000, []
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: now))
    journal = Journal("resource_sync", print, check_mode=False)
    sync = loop.Loop(journal, lambda: None, lambda: True, resync=resync, check_mode=False)
    monkeypatch.setattr(sync, "_start", lambda focus: started.append(now - 1000))
    busy = SimpleNamespace(focus={Ref(SECRET, "team", "regcred")}, abandoned=False)
    sync.job, sync._running = object(), [busy]

    for now in range(1000, 1000 + resync + 32):
        busy.last_progress = now
        sync.tick()

    assert started == [resync + 31]


def test_a_pass_that_began_during_an_outage_is_followed_by_a_full_one():
    """It has left out the cluster that was down, which another pass may have given an older source."""
    journal = Journal("resource_sync", print, check_mode=False)
    sync = loop.Loop(journal, lambda: None, lambda: True, resync=600, check_mode=False)
    source = Ref(SECRET, "platform", "regcred")

    def recover_meanwhile(run):
        run.outcomes.append(Change(UNCHANGED, source._replace(namespace="team")))
        sync.result = {"summary": {"skipped": 0}}

    sync.job = Job(Entry({}, recover_meanwhile), {}, {}, {})
    sync.result = {"failed": True, "summary": {"skipped": 0}}
    sync.changed([source])
    wait_for(lambda: sync.is_idle, "the pass to end")

    assert sync.tick() < time.monotonic() + 1
