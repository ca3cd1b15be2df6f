# US dollars per GPU-hour. Edit, then run `rentbench report` again.
h100: 1.91
rtx5090: 0.65
