"""Copy a Secret and a ConfigMap into 200 namespaces, run again, then damage some copies and repair them."""

from testbed.manifests import configmap, namespace, secret

PLAYBOOK = "tests/demo/steps/sync.yml"
TEAMS = [f"team-{number:03}" for number in range(200)]


def contents(api):
    """The data of each team's copies."""
    found = [
        *api.list("/api/v1/secrets", fieldSelector="metadata.name=regcred"),
        *api.list("/api/v1/configmaps", fieldSelector="metadata.name=settings"),
    ]
    return {(i["metadata"]["namespace"], i["metadata"]["name"]): i["data"] for i in found if i["metadata"]["namespace"] in TEAMS}


def run(show):
    api = show.api
    api.add_all(namespace(name) for name in ["platform", *TEAMS])
    sources = api.add_all(
        [secret("platform", "regcred", {"token": "example"}), configmap("platform", "settings", {"LOG_LEVEL": "info"})]
    )
    wanted = {(team, source["metadata"]["name"]): source["data"] for team in TEAMS for source in sources}

    show.say(f"Copy a Secret and a ConfigMap into {len(TEAMS)} namespaces.")
    show.playbook(PLAYBOOK)
    show.expect(contents(api) == wanted, "a copy of both in every namespace")

    show.say("Run it again. There is nothing to do.")
    show.expect(not show.playbook(PLAYBOOK).writes, "no write")

    show.say("Someone deletes one copy and edits two others. The next run repairs them, and shows no Secret value.")
    api.delete("/api/v1/namespaces/team-007/secrets/regcred")
    api.patch("/api/v1/namespaces/team-042/secrets/regcred", {"stringData": {"token": "stale"}})
    api.patch("/api/v1/namespaces/team-123/configmaps/settings", {"data": {"LOG_LEVEL": "debug"}})
    repair = show.playbook(PLAYBOOK, "--diff")
    show.expect(contents(api) == wanted and len(repair.writes) == 3, "three repairs")
