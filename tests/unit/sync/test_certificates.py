import random
import time

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._kube.errors import Failure
from ansible_collections.reconcile.kube.plugins.module_utils._sync.merge import bundle
from ansible_collections.reconcile.kube.plugins.module_utils._sync.validate import regression

from integration.sync.pem import certificate, names_in, pair, pull_secret

A, B, EXPIRED = certificate("a"), certificate("b", days=20), certificate("old", days=-1)
GOOD, OTHER = pair(), pair()
FOLDED = {**OTHER, "tls.crt": OTHER["tls.crt"].replace("\n", " ")}
LOGIN = pull_secret(quay="user:one")


def joined(*texts, drop_expired=True):
    parts = [("source", {"ca.crt": text.encode()}) for text in texts]
    return bundle(parts, drop_expired=drop_expired, now=time.time())[0].decode()


def verdict(old, new, renamed=None):
    old, new = ({key: text.encode() for key, text in data.items()} for data in (old, new))
    return regression(old, new, renamed or {}, time.time())


@pytest.mark.parametrize(
    "texts",
    [
        [B, A, A],
        [(A + B).replace("\n", "\r\n")],
        ["\ufeff# Our roots\n\n" + B + "\n\nRoot A\n======\nsubject=CN = a\n" + A, "# none yet\n"],
        [A, f"# b\n{B}".replace("\n", "\r")],
        [A.strip() + B.strip()],
        ["".join(f"    {line}\n" for line in (A + B).splitlines())],
        [A.replace("\n", " "), B],
        [A, B, "".join(f"# {line}\n" for line in certificate("retired").splitlines())],
        [A + EXPIRED + B],
    ],
)
def test_a_bundle_is_the_same_however_its_input_was_saved(texts):
    assert joined(*texts) == joined(A, B)
    assert names_in(joined(*texts)) == ["a", "b"]


def test_an_expired_certificate_stays_on_request_and_a_bundle_knows_when_it_changes():
    assert names_in(joined(A, EXPIRED, drop_expired=False)) == ["a", "old"]
    _, changes_at = bundle([("s", {"k": (A + B).encode()})], drop_expired=True, now=time.time())
    assert names_in(
        bundle([("s", {"k": (A + B).encode()})], drop_expired=True, now=changes_at)[0].decode()
    ) == ["a"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (A + GOOD["tls.key"], "private key"),
        ("hunter2", "no PEM certificate"),
        (A + f"# b\n{B}".replace("\n", " "), "line of a comment"),
        (A + B[:300], "cut short"),
        (B[300:] + A, "cut short"),
        (A.replace(A.splitlines()[2] + "\n", ""), "cannot be parsed"),
        (A.replace("CERTIFICATE", "X509 CRL"), "X509 CRL"),
        (EXPIRED, "has expired"),
        ("\n", "no certificate"),
    ],
)
def test_what_a_bundle_refuses(text, cause):
    with pytest.raises(Failure, match=cause) as caught:
        joined(text)
    assert caught.value.reason == "SourceInvalid" and "hunter2" not in caught.value.message


def test_no_cut_or_damage_of_a_certificate_passes_or_crashes():
    for length in range(1, len(OTHER["tls.crt"].rstrip())):
        assert verdict(GOOD, {**OTHER, "tls.crt": OTHER["tls.crt"][:length]}), length
    chance = random.Random(0)
    for _ in range(300):
        text = list(OTHER["tls.crt"])
        text[chance.randrange(len(text))] = chance.choice("AZaz09+/=-\n\0é")
        assert verdict(GOOD, {**OTHER, "tls.crt": "".join(text)})[:4] in ("", "tls.")


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        (GOOD, OTHER, ""),
        (GOOD, {**OTHER, "tls.crt": OTHER["tls.crt"] + EXPIRED}, ""),
        (GOOD, pair(days=-1), "tls.crt expired at"),
        (GOOD, pair(starts=1), "tls.crt is not valid yet"),
        (GOOD, {**GOOD, "tls.key": OTHER["tls.key"]}, "tls.key does not match"),
        (GOOD, {**GOOD, "tls.key": GOOD["tls.key"][:100]}, "tls.key is not"),
        ({**GOOD, "ca.crt": A}, {**GOOD, "ca.crt": A[:200]}, "ca.crt has a PEM block"),
        (GOOD, {key: text.replace("\n", " \r\n") for key, text in OTHER.items()}, ""),
        (GOOD, {**OTHER, "tls.crt": "# -----BEGIN here\nsubject=shop\n" + OTHER["tls.crt"].strip()}, ""),
        (GOOD, FOLDED, "tls.crt has a BEGIN or END marker"),
        (GOOD, {**OTHER, "tls.crt": OTHER["tls.crt"].strip() + A}, "tls.crt has a BEGIN or END marker"),
        (GOOD, {**OTHER, "tls.crt": "\ufeff" + OTHER["tls.crt"]}, "tls.crt has a BEGIN or END marker"),
        (GOOD, {**OTHER, "tls.key": OTHER["tls.key"].replace("\n", "\n  ")}, "tls.key "),
        (FOLDED, {**GOOD, "tls.crt": GOOD["tls.crt"].replace("\n", " ")}, ""),
        (FOLDED, {**GOOD, "tls.crt": GOOD["tls.crt"][:200]}, "tls.crt has a PEM block"),
        (LOGIN, {".dockerconfigjson": '{"auths": {"quay": {}}}'}, ".dockerconfigjson holds no login"),
        (
            LOGIN,
            {".dockerconfigjson": '{"auths": {}, "credsStore": "x"}'},
            ".dockerconfigjson holds no login",
        ),
        (LOGIN, {".dockerconfigjson": '{"auths": {"quay": {"username": "a", "password": "b"}}}'}, ""),
        (pair(days=-1), pair(days=-2), ""),
        ({"tls.crt": "CERT", "tls.key": "KEY"}, {"tls.crt": "NEW", "tls.key": "KEY"}, ""),
        (LOGIN, pull_secret(quay="user:two"), ""),
        (LOGIN, pull_secret(quay="no colon"), ".dockerconfigjson has an auth"),
        (LOGIN, {".dockerconfigjson": '{"quay": {"auth": "YTpi"}}'}, ".dockerconfigjson has no auths"),
        (LOGIN, {".dockerconfigjson": '{"auths": {"quay": "x"}}'}, ".dockerconfigjson does not map"),
        (LOGIN, {".dockerconfigjson": "[" * 100_000}, ".dockerconfigjson is not a JSON object"),
    ],
)
def test_only_a_usable_value_replaces_a_usable_one(old, new, fault):
    found = verdict(old, new)
    assert found.startswith(fault) and bool(found) == bool(fault)


def test_a_renamed_certificate_is_checked_too():
    assert verdict({"trust.pem": A}, {"trust.pem": B[:200]}, {"tls.crt": "trust.pem"}).startswith("trust.pem")
