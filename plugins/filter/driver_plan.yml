---
DOCUMENTATION:
  name: driver_plan
  short_description: What the driver role has to do on a host
  description: The packages, modules and services to change. All are empty for a host that is ready.
  positional: version
  options:
    _input:
      description: The fact rentbench_probe.
      type: dict
      required: true
    version:
      description: A driver branch or exact version to insist on.
      type: str
RETURN:
  _value:
    description: The fields of Plan, in plugin_utils/driver.py.
    type: dict
