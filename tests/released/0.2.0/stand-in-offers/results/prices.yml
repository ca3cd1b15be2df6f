# US dollars per GPU-hour. Edit, then run `rentbench report` again.
rtx5090@acme: 0.65
rtx5090@spot: 0.4
rtx5090@ours:
  purchase_usd: 3500.0
  years: 3.0
  watts: 700.0
  usd_per_kwh: 0.15
