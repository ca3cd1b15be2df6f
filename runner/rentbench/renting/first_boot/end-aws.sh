# The instance was made to be deleted when it shuts down. If a service hangs, the second command does not wait for it.
systemctl poweroff
sleep 120
systemctl poweroff --force --force
