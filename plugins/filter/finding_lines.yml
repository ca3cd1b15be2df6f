---
DOCUMENTATION:
  name: finding_lines
  short_description: The findings of one severity, as text
  description: One line for each, with its remedy.
  positional: severity
  options:
    _input:
      description: The fact doctor_findings.
      type: list
      elements: dict
      required: true
    severity:
      description: Which to keep.
      type: str
      choices: [error, warning]
      required: true
RETURN:
  _value:
    description: The lines.
    type: list
    elements: str
