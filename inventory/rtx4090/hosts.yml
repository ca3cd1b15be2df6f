---
rtx4090:
  hosts:
    rtx4090-1:
      ansible_host: REPLACE_ME # the machine's address
      # ansible_user: ubuntu # root, or a login with sudo
      # ansible_port: 22
  vars:
    rentbench_study: consumer
    rentbench_gpu_count: 4
    # rentbench_price: what you pay, in dollars per GPU-hour
