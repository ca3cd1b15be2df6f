---
# The roles that follow the driver's: a ready host becomes two replicas of the stand-in vLLM behind NGINX.
provisioner:
  env:
    PIP_FIND_LINKS: /opt/standin
  playbooks: { converge: converge.yml, verify: verify.yml }
  inventory:
    group_vars:
      all:
        rented: { machine: RTX_5090, ready: true, debian: true, wheels: /opt/standin }
        rentbench_study: ${MOLECULE_SCENARIO_DIRECTORY}/files/study.yml
        rentbench_results: ${MOLECULE_EPHEMERAL_DIRECTORY}/results
    hosts:
      rtx5090: { children: { rented: {} } }
