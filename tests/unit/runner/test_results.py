import json

from ansible_collections.reconcile.kube.plugins.module_utils._engine.run import Entry
from ansible_collections.reconcile.kube.plugins.module_utils._runner import execute
from ansible_collections.reconcile.kube.plugins.plugin_utils._action import MAX_RESULT_BYTES, fit_event


def test_a_bug_gives_its_place_and_not_its_text_and_finishers_still_run():
    finished = []

    def main(run):
        run.finishers.append(finished.append)
        raise KeyError("MARKER")

    result = execute(Entry({}, main), {})
    assert result["failed"] and result["reason"] == finished[0]["reason"] == "InternalError"
    assert "KeyError at test_results.py:" in result["msg"]
    assert "MARKER" not in json.dumps(result)


def test_a_result_that_fits_is_left_alone():
    result = {"changes": [{"action": "created"}] * 1000}
    assert fit_event(result) == result


def test_failures_are_the_last_to_be_left_out_and_the_order_stays():
    changes = [
        {"action": "failed" if number % 100 == 99 else "created", "name": f"{number:0200}"}
        for number in range(5000)
    ]
    fitted = fit_event({"msg": "Done.", "summary": {"failed": 50}, "changes": changes})
    assert MAX_RESULT_BYTES - 1000 < len(json.dumps(fitted)) < MAX_RESULT_BYTES + 1000
    assert (
        sum(change["action"] == "failed" for change in fitted["changes"]) == fitted["summary"]["failed"] == 50
    )
    assert fitted["changes"] == sorted(fitted["changes"], key=lambda change: change["name"])
    assert fitted["msg"] == f"Done.\nLeft out for size: {5000 - len(fitted['changes'])} entries of changes."


def test_a_diff_that_grows_when_escaped_is_left_out_too():
    fitted = fit_event({"changes": [{"action": "failed"}], "diff": [{"before": "", "after": "é" * 100_000}]})
    assert (fitted["changes"], fitted["diff"], fitted["omitted"]) == ([{"action": "failed"}], [], {"diff": 1})
