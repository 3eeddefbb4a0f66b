---
# Sets AWX up for one cluster, or for an inventory of them; docs/awx.md lists the variables.
# CONTROLLER_HOST and CONTROLLER_OAUTH_TOKEN name the AWX.
- name: Set AWX up for reconcile.kube
  hosts: localhost
  connection: local
  gather_facts: false
  vars:
    setup_name: reconcile.kube
    setup_organization: Default
    setup_project_folder: ""
    setup_file: "{{ '' if setup_inventory else 'cluster.yml' }}"
    setup_may_set: ["*"]
    setup_survey: true
    setup_credentials: []
    setup_audit_credentials: "{{ _site_credentials }}"
    setup_site_rule: FREQ=MINUTELY;INTERVAL=15
    setup_audit_rule: FREQ=HOURLY;INTERVAL=1
    setup_site_scheduled: false
    setup_watch_minutes: 59
    setup_watch_scheduled: false
    setup_timeout: 1800
    setup_inventory: ""
    setup_slices: 1
    setup_serial: ""
    # Every host is a cluster, so that no slice of the inventory is left with none to run on.
    _fleet_vars: "{{ {'reconcile_kube_hosts': 'all'} if setup_inventory else {} }}"
    _file_vars:
      kube_job_file: "{{ setup_file }}"
      kube_job_may_set: "{{ setup_may_set }}"
    _credential_type: reconcile.kube kubeconfig
    _site_credentials: "{{ setup_credentials + ([setup_name] if setup_kubeconfig is defined else []) }}"
    # The audit starts between two runs of site. A fixed start keeps a second setup from changing the schedules.
    _jobs:
      - playbook: site
        credentials: "{{ _site_credentials }}"
        rrule: DTSTART:20260101T000000Z RRULE:{{ setup_site_rule }}
        scheduled: "{{ setup_site_scheduled }}"
        extra_vars: "{{ {'reconcile_kube_serial': setup_serial} if setup_serial else {} }}"
        # Slices run side by side, so a canary in one of them would not protect the others.
        slices: "{{ 1 if setup_serial else setup_slices }}"
      - playbook: audit
        credentials: "{{ setup_audit_credentials }}"
        rrule: DTSTART:20260101T001000Z RRULE:{{ setup_audit_rule }}
        scheduled: true
        extra_vars: {}
        slices: "{{ setup_slices }}"
      - playbook: watch
        credentials: "{{ _site_credentials }}"
        # The extra minute is for a job's start and end. Without it, waiting jobs would pile up.
        rrule: DTSTART:20260101T000000Z RRULE:FREQ=MINUTELY;INTERVAL={{ setup_watch_minutes | int + 1 }}
        scheduled: "{{ setup_watch_scheduled }}"
        extra_vars: {reconcile_kube_watch_for: "{{ setup_watch_minutes | int }}m"}
        slices: "{{ setup_slices }}"
        timeout: "{{ setup_watch_minutes | int * 60 + setup_timeout | int }}"
        # Typed rules would replace the file's, and leave those unwatched for the whole job.
        survey: false
  tasks:
    - name: Check the variables
      ansible.builtin.assert:
        that:
          - setup_project_url | default('', true) | length > 0
          - setup_image | default('', true) | length > 0
          - setup_credentials is not string and setup_audit_credentials is not string
          - _site_credentials | length > 0
        fail_msg: Set setup_project_url, setup_image, and either setup_kubeconfig or the list setup_credentials.
        quiet: true

    - name: Check the variables of a fleet
      ansible.builtin.assert:
        that:
          - setup_slices | int >= 1
          - setup_inventory | length > 0 or (setup_slices | int == 1 and not setup_serial)
        fail_msg: setup_slices must be 1 or more. It and setup_serial need setup_inventory.
        quiet: true

    - name: Check how long a job watches
      ansible.builtin.assert:
        that: setup_watch_minutes | string is match('[1-9][0-9]*$')
        fail_msg: setup_watch_minutes must be a whole number above 0, such as 59.
        quiet: true

    - name: Read the survey
      ansible.builtin.include_vars:
        file: survey.yml
        name: _survey

    - name: Read the credential type
      ansible.builtin.include_vars:
        file: kubeconfig-credential-type.yml
        name: _kubeconfig_type

    - name: Credential type
      awx.awx.credential_type:
        name: "{{ _credential_type }}"
        kind: cloud
        inputs: "{{ _kubeconfig_type.inputs }}"
        injectors: "{{ _kubeconfig_type.injectors }}"

    - name: Credential
      awx.awx.credential:
        name: "{{ setup_name }}"
        organization: "{{ setup_organization }}"
        credential_type: "{{ _credential_type }}"
        inputs:
          # Before ansible-core 2.19, a kubeconfig in JSON would become a mapping without the filter.
          kubeconfig: "{{ lookup('ansible.builtin.file', setup_kubeconfig) | string }}"
      when: setup_kubeconfig is defined

    - name: Execution environment
      awx.awx.execution_environment:
        name: "{{ setup_name }}"
        organization: "{{ setup_organization }}"
        image: "{{ setup_image }}"
        credential: "{{ setup_image_credential | default(omit) }}"

    - name: Project
      awx.awx.project:
        name: "{{ setup_name }}"
        organization: "{{ setup_organization }}"
        scm_type: git
        scm_url: "{{ setup_project_url }}"
        scm_branch: "{{ setup_project_branch | default(omit) }}"
        credential: "{{ setup_project_credential | default(omit) }}"
        scm_update_on_launch: true
        # AWX accepts a job template only once it has seen the playbook.
        wait: true

    - name: Inventory
      awx.awx.inventory:
        name: "{{ setup_name }}"
        organization: "{{ setup_organization }}"
      when: not setup_inventory

    - name: Host
      awx.awx.host:
        name: localhost
        inventory: "{{ setup_name }}"
        variables:
          ansible_connection: local
          ansible_python_interpreter: !unsafe "{{ ansible_playbook_python }}"
      when: not setup_inventory

    - name: Job templates
      awx.awx.job_template:
        name: "{{ setup_name }} {{ item.playbook }}"
        organization: "{{ setup_organization }}"
        project: "{{ setup_name }}"
        playbook: "{{ [setup_project_folder, item.playbook ~ '.yml'] | path_join }}"
        inventory: "{{ setup_inventory or setup_name }}"
        job_slice_count: "{{ item.slices }}"
        ask_limit_on_launch: "{{ setup_inventory | length > 0 }}"
        execution_environment: "{{ setup_name }}"
        credentials: "{{ item.credentials }}"
        extra_vars: "{{ _file_vars | combine(_fleet_vars, item.extra_vars) }}"
        survey_enabled: "{{ item.survey | default(setup_survey) }}"
        survey_spec: "{{ _survey }}"
        # Free variables would get round every check of the survey's answers.
        ask_variables_on_launch: false
        ask_job_type_on_launch: true
        ask_diff_mode_on_launch: true
        allow_simultaneous: false
        timeout: "{{ item.timeout | default(setup_timeout) }}"
      loop: "{{ _jobs }}"
      loop_control:
        label: "{{ item.playbook }}"

    - name: Schedules
      awx.awx.schedule:
        name: "{{ setup_name }} {{ item.playbook }}"
        organization: "{{ setup_organization }}"
        unified_job_template: "{{ setup_name }} {{ item.playbook }}"
        rrule: "{{ item.rrule }}"
        enabled: "{{ item.scheduled }}"
      loop: "{{ _jobs }}"
      loop_control:
        label: "{{ item.playbook }}"
