# US dollars per GPU-hour. Edit, then run `rentbench report` again.
cpu: 0.08
