---
sections:
  - title: Guides
    toctree:
      - guide_manual
