import base64

from ansible.parsing.vault import VaultLib, VaultSecret

SYNC = "reconcile.kube.resource_sync"
VAULT_PASSWORD = "open sesame"


def task(name, arguments, **keywords):
    return {"name": name, SYNC: {"rules": "{{ rules }}", **arguments}, "ignore_errors": True, **keywords}


def vaulted(text, password=VAULT_PASSWORD):
    return VaultLib().encrypt(text, VaultSecret(password.encode())).decode()


def inline_vault(name, text):
    """A line of a vars file."""
    return f"{name}: !vault |\n" + "".join(f"  {line}\n" for line in vaulted(text).splitlines())


def vault_arguments(directory):
    (directory / "vault-password").write_text(VAULT_PASSWORD)
    return ["--vault-password-file", str(directory / "vault-password")]


def spellings(marker):
    """The marker, and its base64 at each of the three positions that it can have in a longer text."""
    return [marker, *(base64.b64encode(b"x" * shift + marker.encode()).decode()[4:-4] for shift in range(3))]


def output_of(run, name):
    """What ansible-playbook printed for one task."""
    return run.output.split(f"TASK [{name}]")[1].split("\nTASK [")[0]
