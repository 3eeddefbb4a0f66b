image: ${IMAGE}
env:
  ${COMPUTED_ENV_VARS}
left: "{{ alone }}"
