services:
  node:
    volumes:
      - {type: bind, source: "${CLUSTER_DATA}", target: /data}
