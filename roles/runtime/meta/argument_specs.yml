---
argument_specs:
  main:
    short_description: Install rentbench's own tools and agent under the prefix. The roles that serve and measure need this first.
    options: {}
