services:
  node:
    volumes:
      - type: bind
        source: ${CLUSTER_DATA}
        target: /data
        # The default. Without options, Compose 2 and later cannot mount a path with a colon.
        bind: {propagation: rprivate}
