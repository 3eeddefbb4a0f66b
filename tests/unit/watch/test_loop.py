from types import SimpleNamespace

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._kube.resources import SECRET, Ref
from ansible_collections.reconcile.kube.plugins.plugin_utils._watch import loop
from ansible_collections.reconcile.kube.plugins.plugin_utils._watch.journal import Journal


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
