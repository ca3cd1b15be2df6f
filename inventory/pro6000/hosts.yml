---
pro6000:
  hosts:
    pro6000-1:
      ansible_host: REPLACE_ME # the machine's address
      # ansible_user: ubuntu # root, or a login with sudo
      # ansible_port: 22
  vars:
    rentbench_study: datacenter
    rentbench_gpu_count: 8
    # rentbench_price: what you pay, in dollars per GPU-hour
