# US dollars per GPU-hour. Edit, then run `rentbench report` again.
rtx5090: 0.65
