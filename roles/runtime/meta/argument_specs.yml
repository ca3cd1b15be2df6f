---
argument_specs:
  main:
    short_description: Install rentbench's own tools and agent under the prefix. The roles that serve and measure need this first.
    options:
      runtime_engine_user:
        description: Run engines as a user of their own, where the login is root or has sudo. On a local connection, the default is not to.
        type: bool
        default: "{{ ansible_connection | default('ssh') is not search('local$') }}"
