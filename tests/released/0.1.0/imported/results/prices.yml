# US dollars per GPU-hour. Edit, then run `rentbench report` again.
b200: 2.68
h100: 1.91
h200: 2.06
rtx5090: 0.65
