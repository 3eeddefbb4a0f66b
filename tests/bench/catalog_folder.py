"""Whole playbook runs on a file-based catalog of 15 MB, and on one ten times as large."""

import argparse
import hashlib

import yaml

from integration.catalog.file_catalogs import package
from testbed import definitions, environment
from testbed.fault_proxy import FaultProxy

from .job import Bench
from .measure import measure

VERSIONS = [f"1.{minor}.0" for minor in range(20)]
NAME = "pkgname"


def words(seed, count):
    digest = hashlib.shake_128(seed.encode()).hexdigest(3 * count)
    return " ".join(digest[start : start + 6] for start in range(0, len(digest), 6))


def package_yaml():
    """Has as many YAML values for each byte as OpenShift's community catalog: about one for 30."""
    blobs = package(NAME, *VERSIONS)
    for bundle in blobs[2:]:
        descriptors = [
            {"path": f"field{n}", "displayName": f"Field {n}", "description": words(str(n), 22)}
            for n in range(60)
        ]
        owned = {"name": "widgets.example.com", "version": "v1", "kind": "Widget"}
        described = {"crdDescriptions": {"owned": [{**owned, "specDescriptors": descriptors}]}}
        bundle["properties"].append({"type": "olm.csv.metadata", "value": described})
    return yaml.dump_all(blobs, Dumper=yaml.CSafeDumper)


def write_catalog(folder, megabytes):
    template = package_yaml()
    for number in range(round(megabytes * 1e6 / len(template))):
        name = f"package-{number}"
        (folder / name).mkdir(parents=True)
        # Text of its own keeps a package from compressing better than a real one.
        description = f"defaultChannel: stable\ndescription: {words(name, 4000)}"
        text = template.replace(NAME, name).replace("defaultChannel: stable", description)
        (folder / name / "catalog.yaml").write_text(text)


def row(bench, megabytes):
    folder = bench.directory / f"catalog-{megabytes}"
    write_catalog(folder, megabytes)
    size = sum(path.stat().st_size for path in folder.glob("*/*")) / 1e6
    arguments = {"namespace": bench.namespace(f"olm-{megabytes}"), "wait": False}
    arguments["content"] = [{"name": "big", "src": str(folder)}]
    tasks = [{"reconcile.kube.catalog_registry": arguments}]
    first = measure(bench, tasks)
    with FaultProxy(bench.cluster) as proxy:
        again = measure(bench, tasks, {"KUBECONFIG": str(proxy.kubeconfig)})
    if again.writes:
        raise RuntimeError(f"The second run made {again.writes} writes.")
    downloaded = sum(len(request.stored.body) for request in proxy.log)
    cells = (f"{size:.0f} MB", f"{first.seconds:.1f} s", f"{again.seconds:.1f} s")
    return (*cells, f"{max(first.megabytes, again.megabytes):.0f} MB", f"{downloaded / 1000:.0f} kB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("megabytes", nargs="*", type=int, default=[15, 150])
    sizes = parser.parse_args().megabytes
    environment.isolate()
    print("\n| YAML | First run | Nothing to do | Peak memory | Downloaded with nothing to do |")
    print("|---|---|---|---|---|")
    with Bench() as bench:
        definitions.install(bench.api, "catalogsources.operators.coreos.com")
        for megabytes in sizes:
            print(f"| {' | '.join(row(bench, megabytes))} |", flush=True)


if __name__ == "__main__":
    main()
