# A cluster of identical nodes. cluster.sh starts it with `--scale node=N` and adds the overrides.
services:
  node:
    image: ${CLUSTER_IMAGE:-mpjpy}
    command: [cluster-user, cluster-node]
    init: true
    user: ${CLUSTER_UID:-10001}:${CLUSTER_GID:-10001}
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # A result written outside the user's folder is then an error, instead of being lost.
    read_only: true
    tmpfs: ["/tmp:exec,mode=1777"]
    volumes:
      - {type: volume, source: keys, target: /run/cluster, volume: {nocopy: true}}

networks:
  default:
    internal: true

volumes:
  # In memory, so that no key reaches a disk.
  keys:
    driver_opts:
      type: tmpfs
      device: tmpfs
      o: mode=700,uid=${CLUSTER_UID:-10001},gid=${CLUSTER_GID:-10001}
