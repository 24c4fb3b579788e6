# For a job on root's own files. Under user ID 0, the SSH server refuses to work without these.
services:
  node:
    cap_add: [SETGID, SETUID, SYS_CHROOT]
