# One node of a cluster: Python, MPICH, mpjpy and an SSH server. The context is the project's root.
# Only stages that are thrown away use the network, so the host's settings never reach the image.
# Nothing here needs BuildKit.

# Debian 12 or later, or a derivative whose python3 is 3.11 or later.
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${BASE_IMAGE} AS downloads
# build.sh adds the folder `host`; as a pattern, it may be missing.
COPY docker/image/fetch hos[t] /host/
RUN mkdir -p /debs/partial \
    && /host/fetch apt-get update -qq --error-on=any \
    && /host/fetch apt-get install -qq --no-install-recommends --download-only \
        -o Dir::Cache::Archives=/debs python3 openssh-client openssh-server libnss-wrapper

FROM ${BASE_IMAGE} AS system
COPY --from=downloads /debs /debs
# The server's package makes host keys for those that its configuration names, so it names none.
RUN mkdir -p /etc/ssh /run/sshd /run/cluster /data \
    && echo 'HostKey /run/cluster/host_key' >/etc/ssh/sshd_config \
    && find /debs -name '*.deb' -exec env DEBIAN_FRONTEND=noninteractive UCF_FORCE_CONFFOLD=1 \
        apt-get install -qq --no-install-recommends {} + >/dev/null \
    && rm -rf /debs /etc/ssh/ssh_host_* \
    && useradd --uid 10001 --home-dir /tmp --no-create-home mpjpy

FROM system AS sources
COPY . /src
RUN python3 /src/docker/image/split.py /src /split

FROM system AS tools
COPY docker/image/fetch hos[t] /host/
RUN /host/fetch apt-get update -qq --error-on=any \
    && /host/fetch apt-get install -qq --no-install-recommends \
        gcc libc6-dev python3-dev python3-venv >/dev/null
COPY --from=sources /split/build.txt /
RUN python3 -m venv /tools && /host/fetch /tools/bin/pip install -q --no-compile -r /build.txt

FROM tools AS extensions
COPY --from=sources /split/compiled /compiled
ARG OPTIMIZE=
RUN cd /compiled && env ${OPTIMIZE:+CFLAGS="-fwrapv $OPTIMIZE"} \
    /tools/bin/python setup.py --quiet build_ext --build-lib /extensions

FROM tools AS environment
COPY --from=sources /split/run.txt /
ARG PACKAGES=
RUN set -f && python3 -m venv --without-pip /opt/mpjpy \
    && /host/fetch /tools/bin/pip --python /opt/mpjpy/bin/python install -q -r /run.txt $PACKAGES

FROM environment AS project
COPY --from=extensions /extensions /extensions
COPY --from=sources /src /src
# Without setup.py, pip compiles nothing again.
RUN rm /src/setup.py && chmod -R a+rX /src \
    && /tools/bin/pip wheel -q --no-index --no-deps --no-build-isolation -w /wheel /src \
    && /tools/bin/pip --python /opt/mpjpy/bin/python install -q --no-index --no-deps \
        --no-warn-script-location --root /project /wheel/*.whl \
    && cp -r /extensions/. /project/opt/mpjpy/lib/python3*/site-packages/ \
    && install -m 755 /src/docker/image/cluster-* /project/opt/mpjpy/bin/

FROM system
# MPICH's other netmod, UCX, can hang over TCP in a receive from any source. Its CMA route
# reads another rank's memory, which a container may be forbidden to do.
ENV PATH=/opt/mpjpy/bin:$PATH HOME=/tmp LANG=C.UTF-8 PYTHONUNBUFFERED=1 \
    MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=tcp MPIR_CVAR_CH4_CMA_ENABLE=0
USER 10001:10001
WORKDIR /data
CMD ["python", "-m", "mpjpy.app"]
COPY --from=environment /opt/mpjpy /opt/mpjpy
COPY --from=project /project/opt/mpjpy /opt/mpjpy
