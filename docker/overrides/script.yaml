services:
  node:
    volumes:
      - type: bind
        source: ${CLUSTER_SCRIPT_FOLDER}
        target: /script
        read_only: true
        # As in data.yaml.
        bind: {propagation: rprivate}
