# A checkout on a machine with nothing but what the README asks for, where `make test-bare` runs.
# It holds the host's settings for its package indexes, so do not publish it.
ARG BASE_IMAGE=debian:bookworm-slim
FROM ${BASE_IMAGE}

COPY docker/image/fetch host /host/
RUN /host/fetch apt-get update -qq --error-on=any \
    && /host/fetch apt-get install -qq --no-install-recommends \
        make gcc libc6-dev python3-dev python3-venv >/dev/null \
    && chmod -R a+rX /host \
    && useradd --create-home user

COPY --chown=user . /home/user/mpjpy
WORKDIR /home/user/mpjpy
USER user
ARG OPTIMIZE=
# The main job runs first, since it must do without the packages of the tests.
RUN /host/fetch env ${OPTIMIZE:+CFLAGS="-fwrapv $OPTIMIZE"} make run .venv/installed-test
