from dataclasses import dataclass

from testbed.api import Api

CLUSTER_OPERATORS = "/apis/config.openshift.io/v1/clusteroperators"
LONG_AGO = "2020-01-01T00:00:00Z"


def by_type(obj):
    return {condition["type"]: condition for condition in obj.get("status", {}).get("conditions", [])}


def fault(type_="SyncDegraded", message="it broke", status="True", **fields):
    return {"type": type_, "status": status, "reason": "Error", "message": message, **fields}


@dataclass
class ClusterOperator:
    api: Api
    name: str

    @property
    def path(self):
        return f"{CLUSTER_OPERATORS}/{self.name}"

    @property
    def status(self):
        return self.api.get(self.path)["status"]

    @property
    def states(self):
        return {type_: condition["status"] for type_, condition in by_type(self.api.get(self.path)).items()}

    def __getitem__(self, type_):
        return by_type(self.api.get(self.path))[type_]

    def set_status(self, **fields):
        self.api.patch(f"{self.path}/status", {"status": fields})
