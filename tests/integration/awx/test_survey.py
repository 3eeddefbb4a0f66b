"""What the survey's answers may and may not be."""

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._kube.errors import InvalidInput
from ansible_collections.reconcile.kube.plugins.plugin_utils import _awx as survey
from ansible_collections.reconcile.kube.plugins.plugin_utils._roles import role_variables

from integration.awx.helpers import read_shipped

RULES = "resource_sync_rules: [{kind: Secret, destination: {namespaces: [a]}}]"
DOUBLING = "\n".join(f"  a{level + 1}: &a{level + 1} [*a{level}, *a{level}]" for level in range(12))


def typed(text, **answers):
    return survey.survey_variables({"kube_survey_variables": text, **answers})


def test_the_shipped_survey_asks_what_is_read():
    questions = {question["variable"]: question for question in read_shipped("survey.yml")["spec"]}
    assert set(questions) == {survey.TEXT_BOX, *survey.QUESTIONS}
    assert questions[survey.TEXT_BOX]["max"] == survey.MAX_TYPED
    assert survey.survey_variables({name: question["default"] for name, question in questions.items()}) == {}
    for name, question in questions.items():
        assert question["required"] is False, "a schedule answers nothing"
        for choice in question.get("choices", []):
            assert str(survey.survey_variables({name: choice})[survey.QUESTIONS[name]]).lower() == choice


def test_every_variable_of_the_roles_is_known():
    assert set(survey.OPTIONS) == {name for names in role_variables().values() for name in names}


@pytest.mark.parametrize("text", ["", " \r\n", "# nothing\n", "---\n", "resource_sync_prune:", None])
def test_an_empty_answer_sets_nothing(text):
    assert typed(text, kube_survey_prune=" ", kube_survey_prune_limit="") == {}


@pytest.mark.parametrize("form", ["{}", "\ufeff{}\r\n", "   {}\n\n", "---\n{}\n---\n"])
def test_answers_get_the_types_that_the_roles_want(form):
    variables = typed(
        form.format("catalog_registry_wait: 'No'"), kube_survey_prune="True", kube_survey_prune_limit=0
    )
    assert variables == {
        "catalog_registry_wait": False,
        "resource_sync_prune": True,
        "resource_sync_prune_limit": 0,
    }


def test_typed_rules_prune_only_when_asked_to():
    assert typed(RULES)["resource_sync_prune"] is False
    assert typed("resource_sync_sync_set: other")["resource_sync_prune"] is False
    assert typed(RULES, kube_survey_prune="true")["resource_sync_prune"] is True
    with pytest.raises(InvalidInput, match="resource_sync_prune: is an extra variable"):
        survey.survey_variables({"kube_survey_variables": RULES}, fixed={"resource_sync_prune": True})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ansible_python_interpreter: other", "can set no other"),
        ("reconcile_kube_connection: {context: other}", "can set no other"),
        ("reconcile_kube_report: audit.html", "can set no other"),
        ("reconcile_kube_base_dir: elsewhere", "can set no other"),
        ("_site: {roles: []}", "can set no other"),
        ("resource_sync_result: {}", "can set no other"),
        ("1: 2", "can set no other"),
        ("resource_sync_prnue: true", "Did you mean resource_sync_prune?"),
        ("resource_sync_clusters: [{name: other, context: other}]", "names servers and credentials"),
        ("target_config_etcd: {}", "names servers and credentials"),
        ("resource_sync_allowed_namespaces: ['*']", "the limit within which"),
        ("catalog_registry_src: catalogs.yaml", "names a file on the runner"),
        (
            "resource_sync_rules: [{kind: Secret, source: {files: {a: b}}, destination: {}}]",
            "source.files: cannot be set",
        ),
        (
            "resource_sync_rules: [{kind: Secret, sources: [{files: {a: b}}], destination: {}}]",
            "sources[0].files: cannot be set",
        ),
        (
            "target_config_configmaps: [{name: a, template: b}, {name: b, src: pod.yaml}]",
            "configmaps[1].src: cannot be set",
        ),
        ("target_config_configmaps: [{<<: {src: pod.yaml}, name: a}]", "configmaps[0].src: cannot be set"),
        ("target_config_configmaps: ['name=a src=pod.yaml']", "must be a mapping"),
        ('target_config_configmaps: \'[{"name": "a", "src": "pod.yaml"}]\'', "must be a list"),
        ("target_config_env: {A: {__ansible_vault: text}}", "might not leave as text"),
        ("target_config_env: '{\"__ansible_unsafe\": 1}'", "might not leave as text"),
        ("target_config_env: {'{{ 7*7 }}': 1}", "might not leave as text"),
        ("target_config_image: !vault text", "is not valid YAML"),
        ("target_config_image: !!python/name:os.sep ''", "is not valid YAML"),
        ("target_config_env: {A: .nan}", "holds .nan"),
        ("target_config_version: 4.10", "put it in quotes"),
        ("resource_sync_prune: perhaps", "must be true or false"),
        ("resource_sync_on_conflict: skip", "kube_survey_on_conflict: contradicts"),
        ("- kind: Secret", "must be one YAML mapping"),
        ("a: 1\n---\nb: 2", "must be one YAML mapping"),
        ("a: [", "is not valid YAML at line"),
        (7, "must be text"),
        pytest.param("#" * 300_000, "longer than the limit of 262,144", id="long"),
        pytest.param("a: " + "[" * 150 + "]" * 150, "nested deeper", id="deep"),
        pytest.param(
            f"target_config_env:\n  a0: &a0 {'x' * 200}\n{DOUBLING}",
            "with its aliases expanded",
            id="aliases",
        ),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InvalidInput) as refusal:
        survey.as_text(typed(text, kube_survey_on_conflict="fail"))
    assert message in refusal.value.message


def test_a_misspelt_question_is_refused():
    with pytest.raises(InvalidInput, match="Did you mean kube_survey_prune"):
        survey.survey_variables({"kube_survey_purne": "true"})
