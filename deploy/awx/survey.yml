---
name: reconcile.kube
description: Changes to the cluster's file, for this job only. An empty answer changes nothing.
spec:
  - variable: kube_survey_variables
    question_name: Variables
    question_description: YAML that sets variables of the roles, such as resource_sync_rules. AWX stores it, so enter no secret.
    type: textarea
    required: false
    default: ""
    min: 0
    max: 262144
  - variable: kube_survey_prune
    question_name: Prune
    question_description: Delete the set's copies that no rule wants.
    type: multiplechoice
    choices: ["true", "false"]
    required: false
    default: ""
  - variable: kube_survey_prune_limit
    question_name: Prune limit
    question_description: The most copies that this job may prune in a cluster.
    type: integer
    required: false
    default: ""
    min: 0
    max: 100000
  - variable: kube_survey_on_conflict
    question_name: On conflict
    question_description: What to do where a copy belongs and someone else's object stands.
    type: multiplechoice
    choices: [fail, skip, adopt_if_equal, adopt]
    required: false
    default: ""
